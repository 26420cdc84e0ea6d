// The element types and the codes that a written .tflite file holds.
#pragma once

#include <cstdint>

#include <requant/formats/tflite/schema.hpp>
#include <requant/graph/graph.hpp>

namespace requant::detail::tflite::writing {

REQUANT_LAZY tensor_type file_type_of(const value& subject) {
  switch (subject.type) {
    case dtype::float32: return tensor_type::float32;
    case dtype::int8: return tensor_type::int8;
    case dtype::uint8: return tensor_type::uint8;
    case dtype::int16: return tensor_type::int16;
    case dtype::int32: return tensor_type::int32;
    case dtype::int64: return tensor_type::int64;
    case dtype::boolean: return tensor_type::boolean;
    default: fail("'", subject.name, "' is ", subject.type);
  }
}

/// All the codes of the type that holds a quantized value. A builtin saturates at these.
REQUANT_LAZY code_range codes_of_type(const value& subject) {
  return code_range::of_width(static_cast<int>(8 * size_of(subject.type)), subject.type != dtype::uint8);
}

/// The one scale and zero point of a value.
REQUANT_LAZY affine map_of(const value& subject) {
  if (!subject.quantized) fail("'", subject.name, "' has no scale");
  return subject.quantized->per_tensor();
}

REQUANT_LAZY bool is_float32(const value& subject) { return !subject.quantized && subject.type == dtype::float32; }

/// Whether the elements of two values mean the same.
REQUANT_LAZY bool have_same_codes(const value& a, const value& b) {
  if (a.type != b.type || a.quantized.has_value() != b.quantized.has_value()) return false;
  return !a.quantized || !b.quantized || a.quantized->maps == b.quantized->maps;
}

/// Refuses a value that builtins do not compute with: all but float32, int8, and int16 without a zero point.
REQUANT_LAZY void require_real(const value& subject) {
  if (is_float32(subject)) return;
  require(subject.quantized && (subject.type == dtype::int8 || subject.type == dtype::int16), "'", subject.name,
          "' is ", subject.type, subject.quantized ? "" : " with no scale");
  require(map_of(subject).zero_point == 0 || subject.type == dtype::int8, "the 16-bit codes of '", subject.name,
          "' have a zero point");
}

}  // namespace requant::detail::tflite::writing
