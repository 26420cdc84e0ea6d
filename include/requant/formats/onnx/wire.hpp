// Reading the fields of a protobuf message, with the wire type checked.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>

#include <requant/core/error.hpp>

namespace requant::detail::onnx {

/// The fields of one message, in file order. A field that is not read is skipped.
template <class Field>
class field_reader {
 public:
  explicit field_reader(std::string_view message) : rest_(message.data(), message.size()) {}

  bool next() {
    if (!rest_.next()) return false;
    current_ = rest_;
    rest_.skip();
    return true;
  }

  Field field() const { return static_cast<Field>(current_.tag()); }

  std::int64_t integer() const { return as(wire::varint).get_int64(); }
  float real() const { return as(wire::fixed32).get_float(); }

  /// A string, or a message within this one.
  std::string_view bytes() const {
    const protozero::data_view view = as(wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated field comes packed, or one element at a time.
  void append_to(std::vector<std::int64_t>& items) const {
    is_packed() ? append_all(items, as(wire::length_delimited).get_packed_int64()) : items.push_back(integer());
  }

  void append_to(std::vector<float>& items) const {
    is_packed() ? append_all(items, as(wire::length_delimited).get_packed_float()) : items.push_back(real());
  }

  void append_to(std::vector<double>& items) const {
    is_packed() ? append_all(items, as(wire::length_delimited).get_packed_double())
                : items.push_back(as(wire::fixed64).get_double());
  }

 private:
  using wire = protozero::pbf_wire_type;

  bool is_packed() const { return current_.wire_type() == wire::length_delimited; }

  protozero::pbf_reader as(wire type) const {
    if (current_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    return current_;
  }

  static void append_all(auto& items, const auto& packed) {
    for (const auto item : packed) {
      items.push_back(item);
    }
  }

  protozero::pbf_reader rest_;
  protozero::pbf_reader current_;
};

/// Calls `read`, and reports what protozero cannot decode as an `error`.
template <class Read>
auto decoding(const Read& read) {
  try {
    return read();
  } catch (const protozero::exception&) {
    fail("the file is cut short, damaged or not an ONNX model");
  }
}

}  // namespace requant::detail::onnx
