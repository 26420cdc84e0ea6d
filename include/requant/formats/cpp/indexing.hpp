// Nodes that move elements to places that only a run can tell.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <requant/formats/cpp/movement.hpp>
#include <requant/formats/cpp/operands.hpp>
#include <requant/ops/indexing/gather.hpp>
#include <requant/ops/indexing/padded_lists.hpp>
#include <requant/ops/indexing/scatter.hpp>
#include <requant/ops/indexing/unpool.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY std::string define_integers(layer_writer& layer, const std::string& name,
                                         std::span<const std::int64_t> numbers) {
  return layer.define_array(name, vector_tensor(shape(numbers.begin(), numbers.end())));
}

// Each defines `picks`.

REQUANT_LAZY void define_picks(layer_writer& layer, const axis_indices& how) {
  layer.define("rq::axis_indices", "picks", "{" + lines_literal(how.data) + "}");
}

REQUANT_LAZY void define_picks(layer_writer& layer, const element_indices& how) {
  define_integers(layer, "extents", how.extents);
  define_integers(layer, "strides", how.strides);
  layer.define(
      "rq::element_indices", "picks",
      text("{extents, strides, ", how.axis_extent, ", ", how.axis_stride, ", ", literal(how.outside_is_last), "}"));
}

REQUANT_LAZY void define_picks(layer_writer& layer, const tuple_indices& how) {
  define_integers(layer, "extents", how.extents);
  layer.define("rq::tuple_indices", "picks",
               text("{extents, ", how.inner, ", ", how.rows_per_batch, ", ", literal(how.outside_is_last), "}"));
}

/// The last three arguments of a kernel that moves the elements of an input to output 0: their width, and the bytes of
/// both.
REQUANT_LAZY std::string moved_bytes(layer_writer& layer, std::size_t index = 0) {
  const std::string x = bytes_of(layer.input_span(index));
  return text(size_of(layer.context.input(index).type), ", ", x, ", ", writable_bytes_of(layer.output_span()));
}

/// With the element of input 0 that stands for 0. The output need not have its zero point.
REQUANT_LAZY void clear_output(layer_writer& layer) {
  write_fill(layer, layer.output_span(), zero_of(layer.context.input(0)));
}

/// Output 0 starts as input 0.
REQUANT_LAZY void copy_input(layer_writer& layer) {
  const std::string x = layer.input_span(0);
  write_copy(layer, x, layer.output_span());
}

template <class Operator>
void write_gather(layer_writer& layer) {
  if (layer.context.input(1).constant) return write_movement(layer);
  define_picks(layer, layer.as<ops::definition<Operator>>().indexing(layer.context).view());
  const std::string indices = converted_input(layer, 1);
  layer.fail_if(text("rq::kernels::gather(picks, ", indices, ", ", moved_bytes(layer), ")"));
}

REQUANT_LAZY void write_reducing_scatter(layer_writer& layer, const std::string& reduction,
                                         const std::string& indices) {
  const operand& y = layer.context.output(0);
  require(!is_floating(y.type), "it computes on ", y.type, ", not on integers");
  layer.define(
      "rq::kernels::reducing_scatter<std::int64_t>", "kernel",
      text("(rq::scatter_reduction::", reduction, y.quantized ? ", " + literal(narrow_encoding_of(y)) : "", ")"));
  const std::string updates = converted_input(layer, 2);
  const std::string results = layer.temporary(dtype::int64, y.size());
  const std::string counts = layer.temporary(dtype::int64, y.size());
  write_loop(layer, results, y.size(), cast_to(dtype::int64, layer.input_span(0) + "[i]"));
  layer.fail_if(text("kernel(picks, ", indices, ", ", updates, ", ", results, ", ", counts, ")"));
  write_elements(layer, cast_to(y.type, results + "[i]"));
}

template <class Operator>
void write_scatter(layer_writer& layer) {
  const auto op = layer.as<ops::definition<Operator>>();
  define_picks(layer, op.indexing(layer.context).view());
  const std::string indices = converted_input(layer, 1);
  // It refuses any name but an enumerator's.
  if (scatter_reduction_named(op.reduction) != scatter_reduction::none) {
    return write_reducing_scatter(layer, op.reduction, indices);
  }
  copy_input(layer);
  layer.fail_if(text("rq::kernels::scatter(picks, ", indices, ", ", moved_bytes(layer, 2), ")"));
}

REQUANT_LAZY void write_tensor_scatter(layer_writer& layer) {
  const auto op = layer.as<ops::tensor_scatter>();
  const std::string starts = converted_input(layer, 2);
  copy_input(layer);
  layer.fail_if(text("rq::kernels::update_cache(", lines_literal(split_operand(layer.context.input(0), op.axis)), ", ",
                     split_operand(layer.context.input(1), op.axis).extent, ", ", literal(op.mode == "circular"), ", ",
                     starts, ",\n      ", moved_bytes(layer, 1), ")"));
}

REQUANT_LAZY void write_batch_gather(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::batch_gather>>();
  const operand& x = layer.context.input(0);
  const std::string indices = converted_input(layer, 1);
  write_fill(layer, layer.output_span(),
             zero_of(ops::definition<ops::batch_gather>::pads_with_code_zero(layer.context) ? operand{x.type} : x));
  layer.fail_if(text("rq::kernels::batch_gather(", op.samples(layer.context), ", ",
                     lines_literal(op.sample_shape(layer.context)), ", ", indices, ", ", moved_bytes(layer), ")"));
}

REQUANT_LAZY void write_one_hot(layer_writer& layer) {
  const line_shape around = split_operand(layer.context.output(0), layer.as<ops::one_hot>().axis);
  const std::string indices = converted_input(layer, 0);
  const std::string values = layer.input_span(2);
  const std::string y = layer.output_span();
  write_fill(layer, y, values + "[0]");
  layer.statement("rq::kernels::one_hot(", lines_literal(around), ", ", indices, ", std::as_bytes(std::span(", values,
                  ").last(1)), ", writable_bytes_of(y), ");");
}

REQUANT_LAZY void write_trilu(layer_writer& layer) {
  const std::string k = layer.source.has_input(1) ? cast_to(dtype::int64, layer.input_span(1) + "[0]") : "0";
  clear_output(layer);
  layer.statement("rq::kernels::copy_triangle(", lines_literal(split_operand(layer.context.input(0), -2)), ", ", k,
                  ", ", literal(layer.as<ops::trilu>().upper), ", ", moved_bytes(layer), ");");
}

REQUANT_LAZY void write_reverse_sequence(layer_writer& layer) {
  if (layer.context.input(1).constant) return write_movement(layer);
  const auto op = layer.as<ops::reverse_sequence>();
  const std::string lengths = converted_input(layer, 1);
  const std::string x = bytes_of(layer.input_span(0));
  layer.fail_if(text("rq::kernels::reverse_sequences(", split_operand(layer.context.input(0), op.time_axis).extent,
                     ", ", literal(op.batch_axis == 0), ", ", lengths, ", ", x, ", ",
                     writable_bytes_of(layer.output_span()), ")"));
}

REQUANT_LAZY void write_unpool(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::unpool>>();
  const line_shape map = op.map_of(layer.context.input(0));
  const position_order order = position_order_named(op.flatten, map.extent, map.inner);
  const std::string positions = converted_input(layer, 1);
  clear_output(layer);
  layer.fail_if(text("rq::kernels::unpool(", lines_literal(map), ", ",
                     braced(order.per_sample, order.per_pixel, order.per_channel), ", ", positions, ", ",
                     moved_bytes(layer), ")"));
}

}  // namespace requant::detail::cpp
