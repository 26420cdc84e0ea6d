// Changes to a model that leave its file well formed, and so reach the operators, which changes of single bytes seldom
// do.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_graph.hpp>

#include "fuzz/inputs.hpp"

namespace requant::fuzz {

/// Each public function takes a file of the format that it is named after. It may throw `error`.
class mutator {
 public:
  explicit mutator(unsigned seed) : random_(seed) {}

  std::string rq(std::string_view file) {
    graph model = from_rq(resealed(detail::rq_format, std::as_bytes(std::span(file))));
    change(model);
    detail::byte_writer payload;
    detail::constant_writer constants;
    detail::put_graph(payload, model, constants);
    return std::string(as_text(detail::rq_format.seal(payload.bytes)));
  }

  std::string onnx(std::string_view file) { return changed_message(file, 0); }

  /// Replaces a number in the text, or drops a line.
  std::string compass(std::string_view file) {
    std::string changed(file);
    const std::string_view lines = file.substr(0, file.find('\0'));
    const std::size_t first = lines.find_first_of("0123456789", below(lines.size()));
    detail::require(first != std::string_view::npos, "there is no number");
    if (below(8) == 0) {
      const std::size_t line = lines.rfind('\n', first) + 1;
      return changed.erase(line, lines.find('\n', first) + 1 - line);
    }
    const std::size_t length = lines.substr(first).find_first_not_of("0123456789.e-");
    return changed.replace(first, length, below(4) == 0 ? detail::text(odd_real()) : detail::text(odd_integer()));
  }

 private:
  std::size_t below(std::size_t count) { return random_() % std::max<std::size_t>(count, 1); }

  auto& any_of(auto& items) {
    detail::require(!items.empty(), "there is nothing to change");
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(below(items.size())));
  }

  /// Small, or beside a power of two.
  std::int64_t odd_integer() {
    static constexpr auto exponents = std::to_array({4, 7, 8, 15, 16, 20, 30, 31, 32, 47, 62, 63});
    if (below(2) == 0) return static_cast<std::int64_t>(below(12)) - 3;
    const std::uint64_t magnitude = (std::uint64_t{1} << any_of(exponents)) - below(2);
    return static_cast<std::int64_t>(below(4) == 0 ? 0 - magnitude : magnitude);
  }

  float odd_real() {
    using limits = std::numeric_limits<float>;
    static constexpr std::array reals{0.0F,
                                      0.5F,
                                      3.0F,
                                      1e-9F,
                                      1e9F,
                                      1e-30F,
                                      1e30F,
                                      limits::denorm_min(),
                                      limits::max(),
                                      limits::infinity(),
                                      limits::quiet_NaN()};
    return below(4) == 0 ? -any_of(reals) : any_of(reals);
  }

  // ---- Graphs ----

  void change(std::int64_t& number) { number = odd_integer(); }
  void change(float& number) { number = odd_real(); }
  void change(std::string& words) { words.clear(); }

  template <class Item>
  void change(std::vector<Item>& items) {
    const std::size_t choice = below(6);
    if (choice == 0 && !items.empty()) return items.pop_back();
    change(choice == 1 || items.empty() ? items.emplace_back() : any_of(items));
  }

  void change(shared_tensor& contents) {
    tensor changed = *contents;
    if (below(4) == 0) {
      changed = detail::converted(changed, any_dtype());
    } else if (below(3) == 0 || changed.size() == 0) {
      shape extents = changed.extents();
      change(extents);
      changed = tensor(changed.type(), extents);
      std::copy_n(contents->bytes().begin(), std::min(contents->bytes().size(), changed.bytes().size()),
                  changed.bytes().begin());
    } else {
      const tensor number =
          is_floating(changed.type()) ? detail::scalar_tensor(odd_real()) : detail::scalar_tensor(odd_integer());
      std::byte* element = &changed.bytes()[below(changed.size()) * size_of(changed.type())];
      detail::convert_elements(number.type(), number.bytes().data(), changed.type(), element, 1);
    }
    contents = detail::share(std::move(changed));
  }

  void change(quantization& quantized) {
    switch (below(6)) {
      case 0:
        quantized.codes = code_range::of_width(static_cast<int>(2 + below(below(2) == 0 ? 15 : 47)), below(2) == 0);
        break;
      case 1: any_of(quantized.maps).zero_point = static_cast<std::int32_t>(odd_integer()); break;
      case 2: quantized.maps.resize(1 + below(4), affine{}); break;
      case 3: change(below(2) == 0 ? quantized.axis : quantized.block_size); break;
      default: change(any_of(quantized.maps).scale);
    }
  }

  void change(value& subject) {
    if (below(8) == 0) {
      subject.type = any_dtype();
      subject.quantized = subject.quantized ? std::nullopt : std::optional(quantization{{affine{}}, qint<8>::codes});
    } else if (subject.quantized && below(3) > 0) {
      change(*subject.quantized);
    } else if (subject.constant) {
      change(subject.constant);
    } else {
      change(subject.extents ? *subject.extents : subject.extents.emplace());
    }
    if (subject.constant && subject.quantized) {
      subject.constant = detail::share(detail::converted(*subject.constant, subject.quantized->storage()));
    }
  }

  void change(graph& model) {
    node& subject = any_of(model.nodes);
    if (!subject.bodies.empty() && below(2) == 0) return change(any_of(subject.bodies));
    switch (below(12)) {
      case 0: model.arithmetic = static_cast<arithmetic_kind>(below(detail::arithmetic_names.size())); break;
      case 1: any_of(subject.inputs) = static_cast<value_id>(below(model.values.size() + 1)) - 1; break;
      case 2:
      case 3:
      case 4: std::visit([&](auto& held) { change(held); }, any_of(subject.attributes).second); break;
      default: change(any_of(model.values));
    }
  }

  dtype any_dtype() { return static_cast<dtype>(below(detail::dtype_names.size())); }

  // ---- Protobuf messages ----

  /// The bytes of each field, with its tag. There are none if this is no message.
  static std::vector<std::string_view> fields_of(std::string_view message) {
    std::vector<std::string_view> fields;
    try {
      for (protozero::pbf_reader rest(message.data(), message.size()); rest.next();) {
        rest.skip();
        fields.push_back(message.substr(0, message.size() - rest.length()));
        message.remove_prefix(fields.back().size());
      }
    } catch (const protozero::exception&) {
      return {};
    }
    return fields;
  }

  /// A field is picked in proportion to its size.
  std::string changed_message(std::string_view message, std::size_t depth) {
    std::string changed(message);
    std::size_t position = below(message.size());
    std::size_t start = 0;
    for (const std::string_view field : fields_of(message)) {
      if (position < start + field.size()) return changed.replace(start, field.size(), changed_field(field, depth));
      start += field.size();
    }
    // Raw elements, most likely.
    const std::string number = below(2) == 0 ? bytes_of(odd_real()) : bytes_of(odd_integer());
    position -= position % number.size();
    return changed.replace(position, number.size(), number, 0, message.size() - position);
  }

  std::string changed_field(std::string_view field, std::size_t depth) {
    if (depth > 0 && below(16) == 0) return below(2) == 0 ? "" : detail::text(field, field);
    protozero::pbf_reader in(field.data(), field.size());
    in.next();
    const protozero::pbf_tag_type tag = in.tag();
    std::string changed;
    protozero::pbf_writer out(changed);
    switch (in.wire_type()) {
      case protozero::pbf_wire_type::length_delimited:
        out.add_bytes(tag, changed_message(in.get_string(), depth + 1));
        break;
      case protozero::pbf_wire_type::fixed32: out.add_float(tag, odd_real()); break;
      default: out.add_int64(tag, odd_integer());
    }
    return changed;
  }

  static std::string bytes_of(auto number) { return std::string(as_text(std::as_bytes(std::span(&number, 1)))); }

  std::minstd_rand random_;
};

}  // namespace requant::fuzz
