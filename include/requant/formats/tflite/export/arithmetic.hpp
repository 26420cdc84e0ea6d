// Writing conversions, arithmetic on two operands, reductions and normalisations as builtin operators.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/node_export.hpp>

namespace requant::detail::tflite::writing {

// ---- Conversions ----

/// The same codes under the scale of `wanted`. Runtimes take a RESHAPE to keep its scale, so a MUL changes the scale
/// and an ADD the zero point. Neither has anything to round.
REQUANT_LAZY tensor_id relabel(const file_builder<>& make, tensor_id x, const value& wanted) {
  const affine from = map_of(make[x]);
  const affine to = map_of(wanted);
  const code_range codes = codes_of_type(wanted);
  const auto step = [&](builtin code, std::int32_t stored, affine operand, affine result) {
    const tensor_id number =
        make.constant(converted(scalar_tensor(stored), wanted.type), quantization{{operand}, codes});
    value y = make.like(x);
    y.quantized = {{result}, codes};
    return make.emit(code, {x, number}, y, arithmetic_options(code));
  };
  if (from.scale != to.scale) x = step(builtin::mul, 1, {to.scale / from.scale}, {to.scale, from.zero_point});
  return from.zero_point == to.zero_point ? x : step(builtin::add, from.zero_point, to, to);
}

REQUANT_LAZY void write_identity(const node_export& identity) {
  if (have_same_codes(identity.input(0), identity.output())) return identity.give(identity.in(0));
  require(identity.input(0).quantized && identity.output().quantized, "it turns integers into codes, or back");
  identity.give(relabel(identity.make, identity.real_in(0), identity.output()));
}

/// Whether every code of `x` stands for a number within the codes of `y`.
REQUANT_LAZY bool fits_codes_of(const value& x, const value& y) {
  if (!x.quantized || !y.quantized) return false;
  const auto fits = [&](std::int64_t code) {
    return y.quantized->codes.contains(map_of(y).quantize(map_of(x).dequantize(code), qint<32>::codes));
  };
  return fits(x.quantized->codes.min) && fits(x.quantized->codes.max);
}

REQUANT_LAZY void write_quantize(const node_export& conversion) {
  const auto& make = conversion.make;
  const value& y = conversion.output();
  tensor_id x = conversion.in(0);
  if (make[x].type == dtype::uint8 && y.type == dtype::int16) {  // TFLite Micro takes uint8 only to int8
    value bytes = make.like(x);
    bytes.quantized = {{{map_of(make[x]).scale, map_of(make[x]).zero_point + INT8_MIN}}, qint<8>::codes};
    x = make.emit(builtin::quantize, {x}, bytes);
  }
  if (make[x].type != dtype::uint8 || !make[x].quantized) require_real(make[x]);
  if (y.type != dtype::uint8) require_real(y);
  require(y.type != dtype::uint8 || make[x].type != dtype::int16, "it turns int16 into uint8");
  require(quantization_of(y).is_per_tensor(), "it gives more than one scale");
  if (!have_same_codes(make[x], y)) x = make.emit(builtin::quantize, {x}, make.like(y, make.dims(x)));
  conversion.give(fits_codes_of(conversion.input(0), y) ? x : make.clamp(x, output_clamp::unfused(y)));
}

REQUANT_LAZY void write_dequantize(const node_export& conversion) {
  if (conversion.input(0).type != dtype::uint8) require_real(conversion.input(0));
  require_real(conversion.output());
  const value result = conversion.make.like(conversion.output(), conversion.result_shape());
  conversion.give(conversion.make.emit(builtin::dequantize, {conversion.in(0)}, result));
}

REQUANT_LAZY void write_cast(const node_export& cast) {
  const value& x = cast.input(0);
  const value& y = cast.output();
  require(!x.quantized && !y.quantized, "it casts codes");
  require(!is_floating(x.type) || is_floating(y.type) || size_of(y.type) >= 4 || y.type == dtype::boolean,
          "CAST does not saturate to ", y.type);
  file_type_of(y);
  cast.give(x.type == y.type ? cast.in(0) : cast.make.cast(cast.in(0), y.type));
}

// ---- Two operands ----

REQUANT_LAZY void require_broadcast(const node_export& subject, std::size_t most_axes) {
  for (std::size_t index = 0; index < subject.source.inputs.size(); ++index) {
    require(subject.result_shape().size() <= most_axes || subject.extents(index) == subject.result_shape(),
            "it broadcasts over more than ", most_axes, " axes");
  }
}

REQUANT_LAZY bool is_index(const value& subject) {
  return !subject.quantized && (subject.type == dtype::int32 || subject.type == dtype::int64);
}

/// ADD and SUB raise their operands by 20 bits, or 15 for int16. LiteRT aborts unless it can then shift the sum down.
REQUANT_LAZY void require_room_for_sum(const node_export& subject) {
  const double shared = 2.0 * std::max(map_of(subject.input(0)).scale, map_of(subject.input(1)).scale);
  const double raised = subject.output().type == dtype::int16 ? 0x1p15 : 0x1p20;
  require(shared < 0.999 * raised * map_of(subject.output()).scale,
          "the scale of its result is too fine for its operands");
}

template <builtin Code>
void write_clamped(const node_export& subject) {
  const auto& make = subject.make;
  require_broadcast(subject, 5);
  if (Code != builtin::mul && subject.output().quantized) require_room_for_sum(subject);
  const bool counts = is_index(subject.output());
  const auto bounds = subject.as<layer_clamp>();
  const output_clamp clamp =
      counts ? output_clamp::unfused(subject.output(), bounds) : output_clamp::of(subject.output(), bounds);
  const auto operand = [&](std::size_t index) { return counts ? subject.moved_in(index) : subject.real_in(index); };
  const tensor_id y = make.emit(Code, {operand(0), operand(1)}, make.like(subject.output(), subject.result_shape()),
                                arithmetic_options(Code, clamp.fused));
  subject.give(make.clamp(y, clamp));
}

template <builtin Code>
void write_choice(const node_export& subject) {
  require_broadcast(subject, 4);
  if (!is_index(subject.output())) require_real(subject.output());
  subject.give(subject.make.binary(Code, subject.moved_in(0), subject.moved_in(1)));
}

/// The tensor of an input of an operator that has no builtin on codes with the same results.
REQUANT_LAZY tensor_id float_in(const node_export& subject, std::size_t index) {
  require(!subject.input(index).quantized, "it is written for floats only");
  require_real(subject.input(index));
  return subject.in(index);
}

template <builtin Code>
void write_float_pair(const node_export& subject) {
  require_broadcast(subject, 4);
  subject.give(subject.make.binary(Code, float_in(subject, 0), float_in(subject, 1)));
}

REQUANT_LAZY void write_hypot(const node_export& subject) {
  const auto& make = subject.make;
  require_broadcast(subject, 5);
  const auto square = [&](tensor_id x) { return make.binary(builtin::mul, x, x); };
  const tensor_id sum = make.binary(builtin::add, square(float_in(subject, 0)), square(float_in(subject, 1)));
  subject.give(make.unary(builtin::sqrt, sum));
}

REQUANT_LAZY void write_prelu(const node_export& subject) {
  const auto& make = subject.make;
  require_broadcast(subject, 4);
  require(subject.input(0).type != dtype::int16, "PRELU has no form for int16");
  const tensor_id y = make.emit(builtin::prelu, {subject.real_in(0), subject.real_in(1)},
                                make.like(subject.output(), subject.result_shape()));
  subject.give(make.clamp(y, output_clamp::unfused(subject.output())));
}

template <builtin Code>
void write_test(const node_export& subject) {
  require_broadcast(subject, 4);
  constexpr bool is_logical =
      Code == builtin::logical_and || Code == builtin::logical_or || Code == builtin::logical_not;
  std::vector<tensor_id> operands;
  for (std::size_t index = 0; index < subject.source.inputs.size(); ++index) {
    operands.push_back(is_logical || is_index(subject.input(index)) ? subject.in(index) : float_in(subject, index));
  }
  subject.give(subject.make.emit(Code, operands, subject.make.like(subject.output(), subject.result_shape())));
}

REQUANT_LAZY void write_where(const node_export& subject) {
  require_broadcast(subject, 4);
  subject.give(subject.make.emit(builtin::select_v2, {subject.in(0), subject.moved_in(1), subject.moved_in(2)},
                                 subject.make.like(subject.output(), subject.result_shape())));
}

// ---- Along axes ----

/// The axes stay, with an extent of 1.
REQUANT_LAZY tensor_id reduce(const file_builder<>& make, builtin code, tensor_id x, const shape& axes) {
  shape extents = make.dims(x);
  for (const std::int64_t axis : axes) {
    extents[static_cast<std::size_t>(axis)] = 1;
  }
  if (extents == make.dims(x)) return x;
  return make.emit(code, {x, make.integers(axes)}, make.like(x, extents),
                   file_options{reducer_options::type}.set(reducer_options::keep_dims, true));
}

/// The axes of a Reduce operator, from the lowest up.
REQUANT_LAZY shape reduced_axes(const export_context& subject) {
  const std::size_t rank = subject.extents(0).size();
  shape axes = subject.source.has_input(1) ? subject.integers(1) : shape{};
  if (axes.empty() && !subject.as<reduction>().noop_with_empty_axes) return first_axes(rank);
  for (std::int64_t& axis : axes) {
    axis = static_cast<std::int64_t>(resolve_axis(axis, rank));
  }
  std::ranges::sort(axes);
  return axes;
}

template <builtin Code>
void write_reduction(const node_export& subject) {
  constexpr bool only_picks = Code == builtin::reduce_max || Code == builtin::reduce_min;
  require_real(subject.input(0));
  subject.give(
      reduce(subject.make, Code, only_picks ? subject.moved_in(0) : float_in(subject, 0), reduced_axes(subject)));
}

REQUANT_LAZY void write_sum_of_squares(const node_export& subject) {
  const auto& make = subject.make;
  const tensor_id x = float_in(subject, 0);
  const tensor_id sum = reduce(make, builtin::sum, make.binary(builtin::mul, x, x), reduced_axes(subject));
  subject.give(subject.source.is<ops::reduce_l2>() ? make.unary(builtin::sqrt, sum) : sum);
}

template <builtin Code, class Options>
void write_position(const node_export& subject) {
  const auto& make = subject.make;
  const auto op = subject.as<extremum_position>();
  require(!op.select_last_index, "it picks the last of equals");
  require(subject.input(0).type != dtype::int16, name_of(Code), " has no form for int16");
  require_real(subject.input(0));
  shape extents = subject.extents(0);
  const auto axis = static_cast<std::int64_t>(resolve_axis(op.axis, extents.size()));
  extents.erase(extents.begin() + axis);
  subject.give(make.emit(Code, {subject.in(0), make.integers({axis})}, make.like(subject.output(), extents),
                         file_options{Options::type}.set(Options::output_type, file_type_of(subject.output()))));
}

/// The only codes that SOFTMAX and LOGISTIC give, which span 0 to 1.
REQUANT_LAZY quantization probability_codes(dtype type) {
  if (type == dtype::int16) return {{{0x1p-15F}}, qint<16>::codes};
  return {{{0x1p-8F, INT8_MIN}}, qint<8>::codes};
}

/// Both builtins work along the last axis.
REQUANT_LAZY void write_softmax(const node_export& subject) {
  const auto& make = subject.make;
  const value& y = subject.output();
  const bool is_log = subject.source.is<ops::log_softmax>();
  require(!subject.source.has_input(1), "it has a mask");
  const shape order = order_moving(subject.as<along_one_axis>().axis, -1, subject.extents(0).size());
  const tensor_id x = make.transpose(is_log ? float_in(subject, 0) : subject.real_in(0), order);
  require(!y.quantized || y.quantized == probability_codes(y.type), "its result lacks the scale that SOFTMAX gives");
  const tensor_id result = is_log ? make.unary(builtin::log_softmax, x)
                                  : make.emit(builtin::softmax, {x}, make.like(y, make.dims(x)),
                                              file_options{softmax_options::type}.set(softmax_options::beta, 1));
  subject.give(make.transpose(result, inverse_permutation(order)));
}

/// `rows` over its deviation along `axes`, in the shape of input 0, times input 1 and plus input 2.
REQUANT_LAZY void normalise(const node_export& subject, tensor_id rows, const shape& axes, float epsilon) {
  const auto& make = subject.make;
  require(!subject.source.has_output(1) && !subject.source.has_output(2), "it gives its statistics");
  require(subject.extents(0).size() <= 5, "it has more than five axes");
  if (!subject.source.is<ops::rms_normalization>()) {
    rows = make.binary(builtin::sub, rows, reduce(make, builtin::mean, rows, axes));
  }
  const tensor_id variance = reduce(make, builtin::mean, make.binary(builtin::mul, rows, rows), axes);
  const tensor_id factor = make.unary(builtin::rsqrt, make.with_number(builtin::add, variance, epsilon));
  tensor_id y = make.reshape(make.binary(builtin::mul, rows, factor), subject.extents(0));
  if (subject.source.has_input(1)) y = make.binary(builtin::mul, y, float_in(subject, 1));
  subject.give(subject.source.has_input(2) ? make.binary(builtin::add, y, float_in(subject, 2)) : y);
}

REQUANT_LAZY void write_row_normalisation(const node_export& subject) {
  const auto op = subject.as<normalised_rows>();
  shape axes = first_axes(subject.extents(0).size());
  axes.erase(axes.begin(), axes.begin() + static_cast<std::ptrdiff_t>(resolve_axis(op.axis, axes.size())));
  normalise(subject, float_in(subject, 0), axes, op.epsilon);
}

REQUANT_LAZY void write_group_normalisation(const node_export& subject) {
  const auto op = subject.as<ops::group_normalization>();
  const shape& x = subject.extents(0);
  const auto pixels = static_cast<std::int64_t>(element_count(x)) / x.front() / x.back();
  const shape grouped{x.front(), pixels, op.num_groups, x.back() / op.num_groups};
  normalise(subject, subject.make.reshape(float_in(subject, 0), grouped), {1, 3}, op.epsilon);
}

REQUANT_LAZY rule_table<node_writer> arithmetic_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::identity::name, write_identity<>},
      {each_of<ops::quantize, ops::requantize>, write_quantize<>},
      {ops::dequantize::name, write_dequantize<>},
      {ops::cast::name, write_cast<>},
      {ops::add::name, write_clamped<builtin::add>},
      {ops::sub::name, write_clamped<builtin::sub>},
      {ops::mul::name, write_clamped<builtin::mul>},
      {ops::max::name, write_choice<builtin::maximum>},
      {ops::min::name, write_choice<builtin::minimum>},
      {ops::div::name, write_float_pair<builtin::div>},
      {ops::pow::name, write_float_pair<builtin::pow>},
      {ops::hypot::name, write_hypot<>},
      {ops::prelu::name, write_prelu<>},
      {ops::equal::name, write_test<builtin::equal>},
      {ops::less::name, write_test<builtin::less>},
      {ops::less_or_equal::name, write_test<builtin::less_equal>},
      {ops::greater::name, write_test<builtin::greater>},
      {ops::greater_or_equal::name, write_test<builtin::greater_equal>},
      {ops::logical_and::name, write_test<builtin::logical_and>},
      {ops::logical_or::name, write_test<builtin::logical_or>},
      {ops::logical_not::name, write_test<builtin::logical_not>},
      {ops::where::name, write_where<>},
      {ops::reduce_sum::name, write_reduction<builtin::sum>},
      {ops::reduce_mean::name, write_reduction<builtin::mean>},
      {ops::reduce_prod::name, write_reduction<builtin::reduce_prod>},
      {ops::reduce_max::name, write_reduction<builtin::reduce_max>},
      {ops::reduce_min::name, write_reduction<builtin::reduce_min>},
      {each_of<ops::reduce_l2, ops::reduce_sum_square>, write_sum_of_squares<>},
      {ops::arg_max::name, write_position<builtin::arg_max, arg_max_options>},
      {ops::arg_min::name, write_position<builtin::arg_min, arg_min_options>},
      {each_of<ops::softmax, ops::log_softmax>, write_softmax<>},
      {each_of<ops::layer_normalization, ops::rms_normalization>, write_row_normalisation<>},
      {ops::group_normalization::name, write_group_normalisation<>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::writing
