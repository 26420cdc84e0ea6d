// What a rule of the .tosa writer sees of its node, and how it gets from codes to plain integers and back.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include <requant/formats/common/export_context.hpp>
#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/tosa/builder.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quant/elementwise_recipes.hpp>

namespace requant::detail::tosa {

/// The tensor that holds each value that has been written.
using tensor_ids = std::map<value_id, tensor_id>;

/// Indices of 64 bits are stored in 32.
REQUANT_LAZY number_type type_of(const value& subject) {
  switch (subject.type) {
    case dtype::boolean: return number_type::boolean;
    case dtype::uint8:
    case dtype::int8: return number_type::int8;
    case dtype::int16: return number_type::int16;
    case dtype::int32:
    case dtype::int64: return number_type::int32;
    default: fail("'", subject.name, "' is ", subject.type, ", which the integer profile lacks");
  }
}

/// Bytes are summed in 32 bits, and words in 48.
REQUANT_LAZY number_type sum_type_of(const value& x) {
  return x.type == dtype::int8 ? number_type::int32 : number_type::int48;
}

/// The one scale of signed codes of 8 or 16 bits.
REQUANT_LAZY encoding encoding_of(const value& subject) {
  type_of(subject);
  const quantization& given = quantization_of(subject);
  require(subject.type == dtype::int8 || subject.type == dtype::int16, "'", subject.name, "' is ", subject.type);
  return {given.per_tensor(), given.codes};
}

/// The zero point of an operand of a product or a pool, which only int8 may have.
REQUANT_LAZY std::int32_t zero_point_of(const value& subject) {
  const std::int32_t zero_point = encoding_of(subject).map.zero_point;
  require(zero_point == 0 || subject.type == dtype::int8, "the 16-bit codes of '", subject.name, "' have a zero point");
  return zero_point;
}

/// Whether the elements of two values mean the same.
REQUANT_LAZY bool have_same_codes(const value& a, const value& b) {
  const auto maps_of = [](const value& held) { return held.quantized.value_or(quantization{}).maps; };
  return a.type == b.type && maps_of(a) == maps_of(b);
}

/// TOSA leaves undefined a sum that overflows, and a RESCALE whose result would before it saturates.
REQUANT_LAZY void require_defined(number_type sums, multiplier scale, std::int64_t reach) {
  const bool is_long = sums == number_type::int48;
  require((is_long ? qint<48>::codes : qint<32>::codes).contains(reach), "its sums could overflow");
  const auto largest = static_cast<double>(reach);
  require(is_long ? largest * scale.value() < INT32_MAX : largest < power_of_two(scale.shift - 1),
          "the scale of its result is too fine for its operands");
}

class node_export : public export_context {
 public:
  REQUANT_LAZY node_export(const graph& whole, const node& subject, program& written, tensor_ids& ids)
      : export_context(whole, subject), make(written, subject.name), ids_(ids) {}

  builder<> make;

  /// The tensor of an input. A constant gets one when it is first read, and so does what no node has given.
  REQUANT_LAZY tensor_id in(std::size_t index) const {
    if (const auto found = ids_.find(input_id(index)); found != ids_.end()) return found->second;
    const value& given = input(index);
    const number_type type = type_of(given);
    require(is_static(extents(index)), "the shape of '", given.name, "' is not fixed");
    require(!given.quantized || given.quantized->is_per_tensor(), "'", given.name, "' has more than one scale");
    if (!given.constant) return ids_[input_id(index)] = make.emit(opcode::none, {}, type, extents(index));
    const auto fits = [](std::int64_t number) { return qint<32>::codes.contains(number); };
    require(std::ranges::all_of(integers(index), fits), "'", given.name, "' has numbers of more than 32 bits");
    return ids_[input_id(index)] = make.constant(*given.constant, type);
  }

  /// The same for one whose elements are handed on as they are.
  REQUANT_LAZY tensor_id moved_in(std::size_t index) const {
    require(have_same_codes(input(index), output()), "'", input(index).name, "' does not have the scale of its result");
    return in(index);
  }

  /// (element - zero point) * scale of an input, in int32.
  REQUANT_LAZY tensor_id scaled_in(std::size_t index, multiplier scale) const {
    const value& given = input(index);
    const std::int32_t zero_point = given.quantized ? given.quantized->per_tensor().zero_point : 0;
    tensor_id x = in(index);
    if (given.type == dtype::int8) return make.rescale(x, {scale}, {.input_zero = zero_point});
    if (given.type == dtype::uint8) {
      x = make.rescale(x, {unit_multiplier}, {number_type::int16, zero_point, 0, /*reads_unsigned*/ true});
    } else if (zero_point != 0) {
      x = make.with_number(opcode::sub, make.cast(x, number_type::int32), zero_point);
    }
    return scale == unit_multiplier ? make.cast(x, number_type::int32) : make.rescale(x, {scale}, {});
  }

  REQUANT_LAZY tensor_id centred_in(std::size_t index) const { return scaled_in(index, unit_multiplier); }

  /// The codes of output 0 for `sums`, whose magnitudes are within `reaches`. `from` says how to read them.
  REQUANT_LAZY tensor_id codes_from(tensor_id sums, const std::vector<multiplier>& scales,
                                    const std::vector<std::int64_t>& reaches, layer_clamp bounds = {},
                                    rescale_ends from = {}) const {
    for (std::size_t i = 0; i < scales.size(); ++i) {
      require_defined(make.type(sums), scales[i], reaches[i]);
    }
    const encoding y = encoding_of(output());
    from.type = type_of(output());
    from.output_zero = zero_point_of(output());
    const std::int64_t highest = y.map.quantize(bounds.max, y.codes);
    return make.clamp(make.rescale(sums, scales, from),
                      {std::min(y.map.quantize(bounds.min, y.codes), highest), highest});
  }

  REQUANT_LAZY const shape& result_shape(std::size_t index = 0) const {
    const std::optional<shape>& given = output(index).extents;
    if (!given || !is_static(*given)) fail("the shape of its result is not fixed");
    return *given;
  }

  /// `id` holds the elements of an output in their order, in any shape.
  REQUANT_LAZY void give(tensor_id id, std::size_t index = 0) const {
    ids_[output_id(index)] = make.reshape(id, result_shape(index));
  }

 private:
  tensor_ids& ids_;
};

using node_writer = void (*)(const node_export&);

}  // namespace requant::detail::tosa
