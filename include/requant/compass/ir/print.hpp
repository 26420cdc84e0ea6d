// From a document to the contents of its two files.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/ir/document.hpp>

namespace requant::detail::compass {

class printer {
 public:
  explicit printer(bool is_quantized) : is_quantized_(is_quantized) {}

  std::string lines;
  std::vector<std::byte> constants;

  REQUANT_LAZY void print(const network& part, std::string_view name_key) {
    line(name_key, part.name);
    line("layer_number", part.layers.size());
    line("input_tensors", part.inputs);
    line("output_tensors", part.outputs);
    if (!part.symbols.empty()) line("dynamic_symbols", part.symbols);
    lines += '\n';
    std::int64_t id = 0;
    for (const layer& current : part.layers) {
      print(current, id++);
    }
  }

  REQUANT_LAZY void print(const layer& subject, std::int64_t id) {
    line("layer_id", id);
    line("layer_name", subject.name);
    line("layer_type", subject.type);
    print_ports("layer_bottom", subject.bottoms);
    print_ports("layer_top", subject.tops);
    print_scales(subject);
    for (const auto& [key, stored] : subject.constants) {
      if (stored.contents->size() > 0) print_constant(key, stored);
    }
    for (const auto& [key, spelt] : subject.entries) {
      if (key != "unquantifiable") line(key == "issoftmax" ? "isSoftmax" : key, spelt);  // the one key with a capital
    }
    if (is_quantized_) line("unquantifiable", subject.is_float());
    lines += '\n';
  }

 private:
  template <class Value>
  void line(std::string_view key, const Value& value) {
    lines += text(key, "=", spell(value), "\n");
  }

  template <class Get>
  void port_line(std::string_view key, const std::vector<port>& ports, const Get& get) {
    std::vector<std::string> items(ports.size());
    std::ranges::transform(ports, items.begin(), [&](const port& each) { return spell(get(each)); });
    line(key, items);
  }

  REQUANT_LAZY void print_ports(const std::string& key, const std::vector<port>& ports) {
    port_line(key, ports, [](const port& each) { return each.name; });
    port_line(key + "_shape", ports, [](const port& each) { return each.extents; });
    port_line(key + "_type", ports, [](const port& each) { return each.format.name; });
  }

  REQUANT_LAZY void print_scales(const layer& subject) {
    if (!is_quantized_ && std::ranges::none_of(subject.tops, &port::is_scaled)) return;
    if (is_quantized_ && std::ranges::none_of(subject.tops, &port::is_float)) {
      port_line("layer_top_range", subject.tops, [](const port& top) { return shape{top.codes.min, top.codes.max}; });
    }
    port_line("layer_top_scale", subject.tops, [](const port& top) { return top.scale; });
    port_line("layer_top_zp", subject.tops, [](const port& top) { return top.zp; });
  }

  REQUANT_LAZY void print_constant(const std::string& key, const stored_constant& stored) {
    const auto bytes = stored.contents->bytes();
    line(key + "_type", stored.format.name);
    line(key + "_offset", constants.size());
    line(key + "_size", bytes.size());
    line(key + "_shape", stored.contents->extents());
    constants.insert(constants.end(), bytes.begin(), bytes.end());
  }

  bool is_quantized_;
};

}  // namespace requant::detail::compass
