// From a section of text to a layer with its constants.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <requant/compass/ir/document.hpp>

namespace requant::detail::compass {

/// Reads constants from the binary file, each once however many layers share it.
class constant_reader {
 public:
  /// `open` is not called for a model without constants.
  explicit constant_reader(std::function<std::span<const std::byte>()> open) : open_(std::move(open)) {}

  REQUANT_LAZY stored_constant read(const element_format& format, std::int64_t offset, std::int64_t size,
                                    const shape& extents) {
    const std::size_t count = element_count(extents);
    require(std::cmp_equal(count * size_of(format.storage), size), "its size is ", size, " bytes, but the shape ",
            extents, " of ", format.name, " takes ", count * size_of(format.storage));
    const std::span<const std::byte> bytes = open_();
    require(offset >= 0 && offset <= std::ssize(bytes) - size, "its ", size, " bytes at offset ", offset,
            " lie outside the binary file, which has ", bytes.size());
    shared_tensor& contents = known_[{offset, format.storage, extents}];
    if (!contents) {
      constexpr std::size_t allowance = std::size_t{64} << 20;
      total_ += static_cast<std::size_t>(size);
      require(total_ <= 4 * bytes.size() + allowance, "the constants overlap past the limit of four times their file");
      tensor copy(format.storage, extents);
      std::copy_n(bytes.begin() + offset, size, copy.bytes().begin());
      contents = share(std::move(copy));
    }
    return {format, contents};
  }

 private:
  std::function<std::span<const std::byte>()> open_;
  std::map<std::tuple<std::int64_t, dtype, shape>, shared_tensor> known_;
  std::size_t total_ = 0;
};

/// Turns the four keys that describe the constant `key`, or the list `key_0`, `key_1`, ..., into its contents.
REQUANT_LAZY void take_constant(layer& result, const std::string& key, constant_reader& binary) {
  const bool are_float_weights =
      (key == "weights" || key == "weights_zp") && result.is_weighted() && result.top().is_float();
  const auto formats = result.list_of(key + "_type", are_float_weights ? &to_weight_format<> : &to_format<>);
  const shape offsets = result.integers(key + "_offset");
  const shape sizes = result.integers(key + "_size");
  const bool lists_shapes = result.spelling(key + "_offset").starts_with('[');
  const auto shapes = lists_shapes ? result.rows(key + "_shape") : std::vector(1, result.integers(key + "_shape"));
  require(formats.size() == offsets.size() && sizes.size() == offsets.size() && shapes.size() == offsets.size(),
          "its types, offsets, sizes and shapes differ in number");
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    if (sizes[i] == 0) continue;
    const std::string name = offsets.size() == 1 ? key : text(key, "_", i);
    result.constants[name] = binary.read(formats[i], offsets[i], sizes[i], shapes[i]);
  }
  for (const char* suffix : {"_type", "_offset", "_size", "_shape"}) {
    result.entries.erase(key + suffix);
  }
}

REQUANT_LAZY void take_constants(layer& result, constant_reader& binary) {
  constexpr std::string_view suffix = "_offset";
  std::vector<std::string> keys;
  for (const auto& entry : result.entries) {
    if (entry.first.ends_with(suffix)) keys.push_back(entry.first.substr(0, entry.first.size() - suffix.size()));
  }
  for (const std::string& key : keys) {
    if (!result.has(key + "_size") && !result.has(key + "_shape")) continue;  // an attribute with such a name
    within(text("constant '", key, "'"), [&] { take_constant(result, key, binary); });
  }
}

/// The list `key`, which has an item for each top or, if it is optional, may be absent or empty.
template <class Parse>
auto top_list(const layer& source, std::string_view key, const Parse& parse, bool is_optional) {
  using list = decltype(source.list_of(key, parse));
  list items = is_optional && !source.has(key) ? list{} : source.list_of(key, parse);
  require(items.size() == source.tops.size() || (is_optional && items.empty()), "'", key, "' has ", items.size(),
          " items for ", source.tops.size(), " outputs");
  return items;
}

REQUANT_LAZY void set_range(port& top, const std::vector<double>& range) {
  if (range.empty()) return;
  require(range.size() == 2 && range[0] <= range[1], "'layer_top_range' holds ", range, ", which is no range");
  if (top.is_float()) {
    top.calibrated = {static_cast<float>(range[0]), static_cast<float>(range[1])};
    return;
  }
  const code_range widest = top.codes;
  if (range[0] > static_cast<double>(widest.min)) top.codes.min = widest.clamp(round_half_even(range[0]));
  if (range[1] < static_cast<double>(widest.max)) top.codes.max = widest.clamp(round_half_even(range[1]));
}

REQUANT_LAZY void describe_tops(layer& result) {
  require(!result.has("layer_top_scale_offset"), "activations with a scale for each channel are not supported");
  const auto shapes = top_list(result, "layer_top_shape", to_integers<>, false);
  const auto formats = top_list(result, "layer_top_type", to_format<>, false);
  const auto scales = top_list(result, "layer_top_scale", to_real<>, true);
  const auto zps = top_list(result, "layer_top_zp", to_integer<>, true);
  const auto ranges = top_list(result, "layer_top_range", to_reals<>, true);
  for (std::size_t i = 0; i < result.tops.size(); ++i) {
    port& top = result.tops[i];
    within("'layer_top_shape'", [&] { element_count(shapes[i]); });
    top.extents = shapes[i];
    top.format = formats[i];
    if (!top.is_float()) top.codes = top.format.codes();
    if (!ranges.empty()) set_range(top, ranges[i]);
    if (!scales.empty()) top.scale = static_cast<float>(scales[i]);
    if (!zps.empty()) top.zp = zps[i];
    require(top.scale > 0 && std::isnormal(top.scale) && std::isnormal(1 / top.scale), "'layer_top_scale' cannot be ",
            top.scale);
    const bool is_narrow = !top.is_float() && top.codes.bits() <= 16;
    const std::int64_t most = is_narrow ? std::int64_t{1} << 16 : qint<32>::codes.max;
    require(-most <= top.zp && top.zp <= most, "'layer_top_zp' cannot be ", top.zp);
    require(!top.is_scaled() || top.codes.min < top.codes.max, "'layer_top_range' holds only the code ", top.codes.min);
  }
}

REQUANT_LAZY std::vector<port> ports_named(const std::vector<std::string>& names) {
  std::vector<port> ports(names.size());
  std::ranges::transform(names, ports.begin(), [](const std::string& name) { return port{.name = name}; });
  return ports;
}

/// The bottoms have only their names: the rest is for their producers to say.
REQUANT_LAZY layer parse_layer(const section& source, constant_reader& binary) {
  layer result;
  result.entries = source.entries;
  within(text("the layer at line ", source.line), [&] {
    result.id = source.integer("layer_id");
    result.name = source.spelling("layer_name");
    result.type = source.spelling("layer_type");
  });
  within(describe(result), [&] {
    result.bottoms = ports_named(source.names("layer_bottom"));
    result.tops = ports_named(source.names("layer_top"));
    require(!result.tops.empty(), "'layer_top' names no output");
    describe_tops(result);
    take_constants(result, binary);
    result.flag("unquantifiable", false);
  });
  std::erase_if(result.entries, [](const auto& entry) { return entry.first.starts_with("layer_"); });
  return result;
}

}  // namespace requant::detail::compass
