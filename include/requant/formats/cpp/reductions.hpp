// Pooling, means and maxima over axes, softmax and normalisation.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include <requant/core/stable_sort.hpp>
#include <requant/formats/cpp/movement.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/normalisation/normalisation.hpp>
#include <requant/ops/pooling/pools.hpp>
#include <requant/ops/reduction/reduction.hpp>

namespace requant::detail::cpp {

/// Defines `pool`, and gives its scratch as elements of `type`.
REQUANT_LAZY std::string define_pool(layer_writer& layer, const pooling_shape& pool, dtype type) {
  layer.define("rq::pooling_shape", "pool",
               text("{\n    .batch = ", pool.batch, ",\n    .space = ", literal(pool.space, ",\n              "),
                    ",\n    .channels = ", pool.channels, "}"));
  const std::string bytes = layer.scratch(text("pool.scratch_size() * sizeof(", type_name(type), ")"));
  return text("at<", type_name(type), ">(", bytes, ".data(), pool.scratch_size())");
}

REQUANT_LAZY void write_maxima(layer_writer& layer, const pooling_shape& pool, const std::string& x) {
  for (const window_axis& axis : {pool.space.depth, pool.space.height, pool.space.width}) {
    for (std::size_t index = 0; index < axis.output; ++index) {
      require(axis.first_tap(index) < axis.end_tap(index), "a window that holds only padding has no C++ form");
    }
  }
  const std::string scratch = define_pool(layer, pool, layer.context.input(0).type);
  layer.statement("rq::kernels::max_pool<", layer.input_type(), ">(pool, ", x, ", ", layer.output_span(), ", ", scratch,
                  ");");
}

REQUANT_LAZY void write_means(layer_writer& layer, const pooling_shape& pool, const std::string& x,
                              std::string_view recipe, const window& counted) {
  require(sums_fit_int32(pool, size_of(layer.context.input(0).type)), "the window is too large for 32-bit sums");
  const std::string scratch = define_pool(layer, pool, dtype::int32);
  layer.define("auto", "recipe",
               text(" = rq::", recipe, "(\n    ", literal(layer.input_codes()), ", ", literal(layer.output_codes()),
                    ", ", literal(layer.context.arithmetic()), ")"));
  const std::string padded = counted == pool.space ? "" : ", " + layer.define("rq::window", "padded", literal(counted));
  layer.statement("rq::kernels::average_pool<", layer.input_type(), ", ", layer.output_type(), ">(pool, ", x,
                  ", recipe, ", layer.output_span(), ",\n      ", scratch, padded, ");");
}

REQUANT_LAZY void write_max_pool(layer_writer& layer) {
  write_maxima(layer, layer.as<ops::definition<ops::max_pool>>().geometry(layer.context), layer.input_span(0));
}

REQUANT_LAZY void write_global_max_pool(layer_writer& layer) {
  write_maxima(layer, global_pool::geometry(layer.context), layer.input_span(0));
}

REQUANT_LAZY void write_average_pool(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::average_pool>>();
  const pooling_shape pool = op.geometry(layer.context);
  const window padded = op.placed(layer.context).padded;
  const bool is_whole = pool.space.taps() == pool.space.input_pixels() && pool.space.output_pixels() == 1;
  require(layer.context.arithmetic() != arithmetic_kind::onnx || (is_whole && padded == pool.space),
          "the onnx arithmetic averages a sliding window in float, which has no C++ form");
  write_means(layer, pool, layer.input_span(0), "averaging", op.count_include_pad ? padded : pool.space);
}

REQUANT_LAZY void write_global_average_pool(layer_writer& layer) {
  const pooling_shape pool = global_pool::geometry(layer.context);
  write_means(layer, pool, layer.input_span(0), "averaging::global", pool.space);
}

/// A global pool, once the reduced axes have moved together to where the first of them is.
REQUANT_LAZY void write_reduction(layer_writer& layer) {
  const shape& extents = layer.context.input(0).extents;
  const shape kept = result_extents(layer.as<reduction>(), layer.context, true);
  const auto is_reduced = [&](std::int64_t axis) { return kept[axis] != extents[axis]; };
  shape order = first_axes(extents.size());
  const auto first = std::ranges::find_if(order, is_reduced);
  sort_stably(std::span(first, order.end()), std::greater{}, is_reduced);

  const std::size_t batch = element_count(std::span(extents).first(static_cast<std::size_t>(first - order.begin())));
  const std::size_t results = layer.context.output(0).size();
  const auto pool = pooling_shape::global(batch, layer.context.input(0).size() / results, results / batch);
  const std::string x = rearranged_input(layer, 0, strided_view::of(extents).transposed(order));
  layer.source.is<ops::reduce_max>() ? write_maxima(layer, pool, x)
                                     : write_means(layer, pool, x, "averaging::global", pool.space);
}

/// Defines `kernel`, for rows of `length`.
REQUANT_LAZY void define_softmax(layer_writer& layer, std::int64_t length) {
  const bool gives_logarithm = layer.source.is<ops::log_softmax>();
  const operand& scores = layer.context.input(0);
  if (scores.type == dtype::wide) {
    layer.define("rq::kernels::wide_softmax_rows", "kernel", braced(length, gives_logarithm));
    return;
  }
  const std::string types = text("<", layer.input_type(), ", ", layer.output_type(), ">");
  if (const shared_tensor table = layer.as<ops::softmax>().table) {
    layer.define_array("table", *table);
    layer.define("auto", "kernel",
                 text(" = [](const auto& x, const auto& y) { rq::kernels::table_softmax", types, "(x, ", length,
                      ", table, y); }"));
    return;
  }
  const encoding y = layer.output_codes();
  layer.define(text("rq::kernels::", gives_logarithm ? "log_softmax" : "softmax", types), "kernel",
               text("(\n    ", length, ", ", literal(layer.input_codes().map.scale), ", ", literal(y.map), ", ",
                    literal(y.codes), ")"));
}

REQUANT_LAZY void write_softmax(layer_writer& layer) {
  const operand& scores = layer.context.input(0);
  const shape order = order_moving(layer.as<ops::softmax>().axis, -1, scores.rank());
  const strided_view rows = strided_view::of(scores.extents).transposed(order);
  define_softmax(layer, rows.extents.back());

  const std::string x = rearranged_input(layer, 0, rows);
  std::string mask;
  if (layer.source.has_input(1)) {
    const strided_view spread = broadcast_view(layer.context.input(1).extents, scores.extents);
    mask = ", " + rearranged_input(layer, 1, spread.transposed(order));
  }
  if (rows.is_dense()) return layer.statement("kernel(", x, ", ", layer.output_span(), mask, ");");
  const std::string moved = layer.temporary(layer.context.output(0).type, scores.size());
  layer.statement("kernel(", x, ", ", moved, mask, ");");
  write_copies(layer, moved, layer.output_span(), {box_between(strided_view::of(rows.extents), rows)});
}

/// Defines `geometry`, and gives the scale and the bias as arguments: arrays of `type` with a number for each channel.
template <class Operator>
std::string define_normalisation(layer_writer& layer, dtype type) {
  const auto op = layer.as<ops::definition<Operator>>();
  const normalisation_shape geometry = op.kernel_shape(layer.context.input(0).extents);
  layer.define("rq::normalisation_shape", "geometry",
               text("{\n    .channels = ", geometry.channels, ", .positions = ", geometry.positions,
                    ", .groups = ", geometry.groups, ", .epsilon = ", literal(geometry.epsilon),
                    ", .subtracts_mean = ", literal(geometry.subtracts_mean), "}"));
  const auto per_channel = [&](std::size_t index, const std::string& name) -> std::string {
    if (!layer.source.has_input(index)) return "{}";
    return layer.define_array(name, converted(vector_tensor(op.channel_constants(layer.context, index)), type));
  };
  const std::string scale = per_channel(1, "scale");
  return scale + ", " + per_channel(2, "bias");
}

template <class Operator>
void write_wide_normalisation(layer_writer& layer) {
  const std::string weights = define_normalisation<Operator>(layer, dtype::wide);
  const std::string x = layer.input_span(0);
  layer.statement("rq::kernels::wide_normalise(geometry, ", x, ", ", weights, ", ", layer.output_span(), ");");
}

/// The kernel derives its integers from the real scale and bias while compiling.
template <class Operator>
void write_normalisation(layer_writer& layer) {
  const std::string weights = define_normalisation<Operator>(layer, dtype::float32);
  const encoding y = layer.output_codes();
  layer.declare(
      text("using kernel_type = rq::kernels::normalise<", layer.input_type(), ", ", layer.output_type(), ">;"));
  layer.declare(text("struct constants {\n  std::array<std::int32_t, kernel_type::storage_size(geometry)> storage{};\n",
                     "  kernel_type kernel{geometry, ", literal(layer.input_codes().map), ", ", literal(y.map), ", ",
                     weights, ", storage, ", literal(y.codes), "};\n};"));
  layer.define("constants", "derived", "");
  const std::string x = layer.input_span(0);
  layer.statement("derived.kernel(", x, ", ", layer.output_span(), ");");
}

}  // namespace requant::detail::cpp
