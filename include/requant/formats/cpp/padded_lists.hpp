// Nodes that give lists whose length depends on their data, padded to a fixed one.
#pragma once

#include <cstddef>
#include <string>

#include <requant/formats/cpp/indexing.hpp>

namespace requant::detail::cpp {

/// What `moved_bytes` gives, where output 0 may be left out. If it is there, it is filled with the zero of
/// `padded_like`.
REQUANT_LAZY std::string moved_bytes_if_wanted(layer_writer& layer, const operand& padded_like) {
  if (!layer.source.has_output(0)) {
    return text(size_of(layer.context.input(0).type), ", ", bytes_of(layer.input_span(0)), ", {}");
  }
  write_fill(layer, layer.output_span(), zero_of(padded_like));
  return moved_bytes(layer);
}

REQUANT_LAZY void write_compact(layer_writer& layer) {
  const line_shape around = split_operand(layer.context.input(0), layer.as<ops::compact>().axis);
  const std::string selector = converted_input(layer, 1, dtype::boolean);
  const std::string moved =
      moved_bytes_if_wanted(layer, layer.source.has_output(0) ? layer.context.output(0) : operand{});
  const std::string count = layer.source.has_output(1) ? layer.output_span(1) + "[0] = " : "";
  layer.statement(count, "rq::kernels::compact(", lines_literal(around), ", ", selector, ", ", moved, ");");
}

REQUANT_LAZY void write_collapse_repeated(layer_writer& layer) {
  const std::string lengths = converted_input(layer, 1);
  const std::string moved = moved_bytes_if_wanted(layer, layer.context.input(0));
  layer.statement("rq::kernels::collapse_repeated(", layer.context.input(0).extents[1], ", ", lengths, ", ", moved,
                  ", ", layer.source.has_output(1) ? layer.output_span(1) : "{}", ");");
}

REQUANT_LAZY void write_repeat(layer_writer& layer) {
  const std::string x = converted_input(layer, 0);
  const std::string counts = converted_input(layer, 1);
  write_through(layer, dtype::int64, [&](const std::string& y) {
    layer.fail_if(text("rq::kernels::repeat(", x, ", ", counts, ", ", y, ")"));
  });
}

REQUANT_LAZY void write_non_zero_rows(layer_writer& layer) {
  const operand& numbers = layer.context.input(0);
  const std::string extents = define_integers(layer, "extents", numbers.extents);
  const std::string x = layer.input_span(0);
  write_through(layer, dtype::int64, [&](const std::string& y) {
    layer.statement("rq::kernels::non_zero_rows<", type_name(numbers.type), ">(", extents, ", ", x, ", ",
                    zero_of(numbers), ", ", end_marker(layer.as<ops::non_zero_rows>().to), ", ", y, ");");
  });
}

REQUANT_LAZY void write_ctc_greedy_decoder(layer_writer& layer) {
  const auto op = layer.as<ops::ctc_greedy_decoder>();
  const operand& scores = layer.context.input(0);
  const std::string x = layer.input_span(0);
  const std::string lengths = converted_input(layer, 1);
  write_through(layer, dtype::int64, [&](const std::string& y) {
    write_fill(layer, y, literal(end_marker(op.to)));
    layer.fail_if(text("rq::kernels::ctc_greedy_decode<", type_name(scores.type), ">(",
                       lines_literal(split_operand(scores, 1)), ", ", literal(op.merge_repeated), ", ", x, ", ",
                       lengths, ", ", y, ")"));
  });
}

REQUANT_LAZY void write_accidental_hits(layer_writer& layer) {
  const std::string labels = converted_input(layer, 0);
  const std::string candidates = converted_input(layer, 1);
  const std::string rows = layer.output_span(0);
  const std::string positions = layer.output_span(1);
  layer.statement(layer.output_span(2), "[0] = rq::kernels::accidental_hits(", layer.context.input(0).extents[1], ", ",
                  labels, ", ", candidates, ", ", rows, ", ", positions, ");");
}

}  // namespace requant::detail::cpp
