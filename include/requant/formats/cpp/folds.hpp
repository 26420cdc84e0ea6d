// Reductions, running totals and rankings.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/cpp/operands.hpp>
#include <requant/formats/cpp/reductions.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/ops/reduction/histogram.hpp>
#include <requant/ops/reduction/ranking.hpp>

namespace requant::detail::cpp {

/// Defines `fold`, from the elements of input 0 to those of output 0, by the function `name` of `requant::folds`.
REQUANT_LAZY void define_fold(layer_writer& layer, std::string_view name) {
  const operand& x = layer.context.input(0);
  const dtype type = computing_type(layer);
  const fold_setting setting = fold_setting_of(layer.context);
  const std::string given =
      x.quantized ? braced(setting.count, setting.x, setting.y, setting.kind) : braced(setting.count);
  layer.define(
      "auto", "fold",
      text(" = rq::folds::between(\n    [](", type_name(x.type), " element) { return ", loaded(x, type, "element"),
           "; },\n    rq::folds::", name, "<", type_name(type), ">(", given, "),\n    [](", type_name(type),
           " result) { return ", stored_as(layer.context.output(0), "result"), "; })"));
}

/// The template arguments for the elements of input 0 and output 0.
REQUANT_LAZY std::string element_types(const layer_writer& layer) {
  return text("<", type_name(layer.context.input(0).type), ", ", type_name(layer.context.output(0).type), ">");
}

REQUANT_LAZY void write_reduce(layer_writer& layer, std::string_view fold_name) {
  define_fold(layer, fold_name);
  const reduction op = layer.source.is<ops::vector_norm>() ? ops::vector_norm() : layer.as<reduction>();
  std::vector<std::string> axes;
  for (const reduction_axis& axis : reduction_axes(op, layer.context)) {
    axes.push_back(braced(axis.count, axis.stride));
  }
  layer.define("rq::reduction_axis", "axes", "[]" + list_of(axes));
  const std::string totals = scratch_of(layer, "decltype(fold)::total", layer.context.output(0).size());
  const std::string x = layer.input_span(0);
  layer.statement("rq::kernels::reduce", element_types(layer), "(axes, fold, ", x, ", ", layer.output_span(), ", ",
                  totals, ");");
}

/// ReduceMax and ReduceMean go by the pooling kernels, which are faster, where those take the codes.
REQUANT_LAZY void write_max_or_mean(layer_writer& layer) {
  const auto suits_pooling = [](const operand& side) {
    return side.quantized && size_of(side.type) <= 2 && side.quantized->codes.contains(side.map().zero_point);
  };
  const operand& x = layer.context.input(0);
  const operand& y = layer.context.output(0);
  const bool sums_fit =
      sums_fit_int32(pooling_shape::global(1, x.size() / y.size(), 1), std::min<std::size_t>(size_of(x.type), 2));
  if (suits_pooling(x) && suits_pooling(y) && sums_fit) return write_reduction(layer);
  write_reduce(layer, layer.source.is<ops::reduce_max>() ? "maximum" : "mean");
}

REQUANT_LAZY void write_accumulate(layer_writer& layer, std::string_view fold_name) {
  define_fold(layer, fold_name);
  const auto op = layer.as<accumulation>();
  const line_shape around = split_operand(layer.context.input(0), single_number<std::int64_t>(layer.context, 1));
  const std::string x = layer.input_span(0);
  layer.statement("rq::kernels::accumulate", element_types(layer), "(", lines_literal(around), ", fold, ",
                  literal(op.exclusive), ", ", literal(op.reverse), ", ", x, ", ", layer.output_span(), ");");
}

REQUANT_LAZY void write_best_positions(layer_writer& layer) {
  const auto op = layer.as<extremum_position>();
  const operand& scores = layer.context.input(0);
  const std::string x = layer.input_span(0);
  layer.statement(
      "rq::kernels::best_positions<", type_name(scores.type), ">(", lines_literal(split_operand(scores, op.axis)), ", ",
      braced(layer.source.is<ops::arg_max>(), op.select_last_index), ", ", x, ", ", layer.output_span(), ");");
}

REQUANT_LAZY void write_hardmax(layer_writer& layer) {
  const auto op = layer.as<ops::hardmax>();
  const std::int32_t one = ops::definition<ops::hardmax>::steps_in_one(layer.context);
  const operand& y = layer.context.output(0);
  const std::string x = layer.input_span(0);
  layer.statement("rq::kernels::hardmax", element_types(layer), "(", lines_literal(split_operand(y, op.axis)), ", ", x,
                  ",\n      ", stored_as(y, "0"), ",\n      ", stored_as(y, literal(one)), ", ", layer.output_span(),
                  ");");
}

REQUANT_LAZY void write_top_k(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::top_k>>();
  const line_shape around = split_operand(layer.context.input(0), op.axis);
  const std::string order = scratch_of(layer, "std::size_t", around.extent);
  const std::string x = layer.input_span(0);
  const std::string values = layer.output_span(0);
  layer.statement("rq::kernels::top_k<", type_name(layer.context.input(0).type), ">(", lines_literal(around), ", ",
                  split_operand(layer.context.output(0), op.axis).extent, ", ",
                  braced(op.order().largest, op.order().prefers_last), ", ", x, ", ", values, ", ",
                  layer.output_span(1), ", ", order, ");");
}

REQUANT_LAZY void write_histogram(layer_writer& layer) {
  const auto op = layer.as<ops::histogram>();
  const operand& numbers = layer.context.input(0);
  layer.define_array("edges", vector_tensor(op.in_codes(numbers.quantized ? numbers.map() : affine{}).integer_edges()));
  const std::string x = layer.input_span(0);
  layer.statement("rq::kernels::histogram<", type_name(numbers.type), ">(", op.bins, ", rq::integer_bins{edges}, ", x,
                  ", ", layer.output_span(), ");");
}

/// MaxPool's second output, once its first is written.
REQUANT_LAZY void write_maxima_positions(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::max_pool>>();
  const pooling_shape pool = op.geometry(layer.context);
  const position_order order = position_order_named(op.flatten, pool.space.input_pixels(), pool.channels);
  layer.statement("rq::kernels::locate_maxima<", type_name(layer.context.input(0).type), ">(",
                  braced(pool.batch, pool.space, pool.channels), ",\n      ",
                  braced(order.per_sample, order.per_pixel, order.per_channel), ", ", literal(op.storage_order), ", ",
                  layer.input_span(0), ", ", layer.output_span(0), ", ", layer.output_span(1), ");");
}

/// The pooling kernels take plain integers as they take codes.
REQUANT_LAZY void write_any_max_pool(layer_writer& layer) {
  const dtype type = layer.context.input(0).type;
  require(holds_codes(type), "only the maxima of 8- and 16-bit integers have a C++ form, not those of ", type);
  if (layer.source.is<ops::global_max_pool>()) return write_global_max_pool(layer);
  write_max_pool(layer);
  if (layer.source.has_output(1)) write_maxima_positions(layer);
}

}  // namespace requant::detail::cpp
