// Writing pools, sums, means and extremes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/formats/tosa/windows.hpp>
#include <requant/quant/mean_recipes.hpp>

namespace requant::detail::tosa {

/// The sums of a window have 32 bits.
REQUANT_LAZY tensor_id average(const node_export& pool, const laid_window& laid) {
  const auto& make = pool.make;
  require(count_of(laid.kernel) * reach_of(encoding_of(pool.input(0))) <= INT32_MAX, "its sums could overflow");
  const tensor_id zero = make.list({zero_point_of(pool.input(0))}, make.type(laid.x));
  return make.emit(opcode::avg_pool2d, {laid.x, zero, zero}, make.type(laid.x),
                   laid.result(make, make.dims(laid.x).back()),
                   {laid.kernel, laid.strides, laid.pads, static_cast<std::int32_t>(number_type::int32)});
}

/// The padding of a pool never counts, so that of a mean which counts it is spelt out.
REQUANT_LAZY void write_pool(const node_export& pool) {
  const auto& make = pool.make;
  const auto op = pool.as<ops::average_pool>();
  const bool is_max = pool.source.is<ops::max_pool>();
  require(!pool.source.has_output(1), "it gives indices");
  const encoding x = encoding_of(pool.input(0));
  const placed_window placed = op.place(pool.extents(0), op.kernel_shape, op.ceil_mode);
  tensor_id image = make.reshape(pool.moved_in(0), as_image(pool.extents(0)));
  const bool counts_padding = !is_max && op.count_include_pad;
  if (counts_padding) {
    shape amounts{0, 0};
    for (const auto axis : {&window::height, &window::width}) {
      const window_axis& own = placed.space.*axis;
      amounts.push_back(static_cast<std::int64_t>(own.padding));
      amounts.push_back(static_cast<std::int64_t>((placed.padded.*axis).input - own.input - own.padding));
    }
    image = make.pad(image, amounts, x.map.zero_point);
  }
  const laid_window laid = laid_window::over(make, image, counts_padding ? placed.padded : placed.space);
  require(placed.space.depth.kernel == 1, "it slides over three axes");
  require(laid.dilations == shape{1, 1}, "it is dilated");
  require(!laid.has_empty_window(), "one of its windows holds nothing but padding");
  if (!is_max) return pool.give(average(pool, laid));
  pool.give(make.emit(opcode::max_pool2d, {laid.x}, make.type(laid.x), laid.result(make, pool.extents(0).back()),
                      {laid.kernel, laid.strides, laid.pads, propagate_nan}));
}

/// The axes that a node reduces, from the lowest up.
REQUANT_LAZY shape axes_reduced_by(const node_export& subject) {
  if (!subject.source.is<ops::global_average_pool, ops::global_max_pool>())
    return tflite::writing::reduced_axes(subject);
  const shape all = first_axes(subject.extents(0).size());
  return {all.begin() + 1, all.end() - 1};
}

REQUANT_LAZY tensor_id reduced(const node_export& subject, opcode code, tensor_id x) {
  for (const std::int64_t axis : axes_reduced_by(subject)) {
    x = subject.make.reduce(code, x, static_cast<std::size_t>(axis));
  }
  return x;
}

REQUANT_LAZY void write_sum(const node_export& subject) {
  const encoding x = encoding_of(subject.input(0));
  const affine y = encoding_of(subject.output()).map;
  const std::int64_t count = count_of(subject.extents(0)) / count_of(subject.result_shape());
  const arithmetic_kind arithmetic = subject.model.arithmetic;
  const multiplier scale = subject.source.is<ops::reduce_sum>()
                               ? rules_of(arithmetic).from_ratio(double{x.map.scale} / y.scale)
                               : mean_recipe(arithmetic, mean_extent::whole, x.map, y).for_count(count);
  const tensor_id sums = reduced(subject, opcode::reduce_sum, subject.centred_in(0));
  subject.give(subject.codes_from(sums, {scale}, {count * reach_of(x)}));
}

/// A pool is one operator where a sum is four. Devices take windows of up to 256 rows and columns.
REQUANT_LAZY void write_global_average(const node_export& pool) {
  constexpr std::int64_t widest = 256;
  const shape& given = pool.extents(0);
  if (given.size() > 4 || !have_same_codes(pool.input(0), pool.output())) return write_sum(pool);
  const shape image = as_image(given);
  if (std::max(image[1], image[2]) > widest || count_of({image[1], image[2]}) == widest * widest)
    return write_sum(pool);
  const window whole = window_attributes{}.place(image, {image[1], image[2]}).space;
  pool.give(average(pool, laid_window::over(pool.make, pool.make.reshape(pool.in(0), image), whole)));
}

template <opcode Code>
void write_extreme(const node_export& subject) {
  constexpr opcode for_booleans = Code == opcode::reduce_max ? opcode::reduce_any : opcode::reduce_all;
  require(subject.input(0).type != dtype::uint8, "it compares unsigned bytes");
  subject.give(reduced(subject, subject.input(0).type == dtype::boolean ? for_booleans : Code, subject.moved_in(0)));
}

/// Inverting the bits of signed codes reverses their order.
REQUANT_LAZY void write_position(const node_export& subject) {
  const auto& make = subject.make;
  const auto op = subject.as<extremum_position>();
  require(!op.select_last_index, "it picks the last of equals");
  encoding_of(subject.input(0));
  shape extents = subject.extents(0);
  const auto axis = static_cast<std::int32_t>(resolve_axis(op.axis, extents.size()));
  extents.erase(extents.begin() + axis);
  const tensor_id x =
      subject.source.is<ops::arg_min>() ? make.combine(opcode::bitwise_not, {subject.in(0)}) : subject.in(0);
  subject.give(make.emit(opcode::argmax, {x}, number_type::int32, extents, {axis, propagate_nan}));
}

REQUANT_LAZY rule_table<node_writer> reduction_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {each_of<ops::average_pool, ops::max_pool>, write_pool<>},
      {ops::global_average_pool::name, write_global_average<>},
      {each_of<ops::reduce_mean, ops::reduce_sum>, write_sum<>},
      {each_of<ops::global_max_pool, ops::reduce_max>, write_extreme<opcode::reduce_max>},
      {ops::reduce_min::name, write_extreme<opcode::reduce_min>},
      {each_of<ops::arg_max, ops::arg_min>, write_position<>},
  };
  return rules;
}

}  // namespace requant::detail::tosa
