// Transposes. That of an image is plain loops, which can make a row at a time.
#pragma once

#include <cstddef>
#include <string>

#include <requant/formats/cpp/movement.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY void write_transpose(layer_writer& layer) {
  const operand& given = layer.context.input(0);
  const strided_view turned =
      strided_view::of(given.extents).transposed(layer.as<ops::transpose>().order(given.rank()));
  const bool is_image = given.rank() == 4 && turned.extents[0] == 1 && given.size() > 0;
  if (!saves_memory(layer.cpu) || !is_image) return write_movement(layer);
  const std::string x = layer.input_span(0);
  const std::string y = layer.output_span();
  layer.freedom = {.rows = static_cast<std::size_t>(turned.extents[1]), .takes_first_row = true};
  layer.statement("for (std::size_t row = first_row, done = 0; done < ", y, ".size(); ++row) {");
  layer.statement("  for (std::size_t column = 0; column < ", turned.extents[2], "; ++column) {");
  layer.statement("    for (std::size_t channel = 0; channel < ", turned.extents[3], "; ++channel) {");
  layer.statement("      ", y, "[done++] = ", x, "[row * ", turned.strides[1], " + column * ", turned.strides[2],
                  " + channel * ", turned.strides[3], "];");
  layer.statement("    }");
  layer.statement("  }");
  layer.statement("}");
}

}  // namespace requant::detail::cpp
