// Nodes that cut boxes out of images.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <requant/formats/cpp/detection.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY std::string crop_shape_literal(const layer_writer& layer) {
  const auto size = layer.as<crop_size>();
  return text("{", batch_literal(layer), ", ", size.output_height, ", ", size.output_width, "}");
}

REQUANT_LAZY void write_crop_and_resize(layer_writer& layer) {
  const auto how = layer.as<ops::definition<ops::crop_and_resize>>().cropping<centered>(layer.context);
  layer.define("rq::box_cropping<std::int32_t, rq::fixed_real>", "how",
               stage_members::of(crop_shape_literal(layer), how.is_linear, how.outside, how.slack));
  define_reader(layer, "read", 1);
  write_sampling(layer, "crop_and_resize", "how, read", {centred_input(layer, 1), converted_input(layer, 2)},
                 channels_of(layer), true);
}

REQUANT_LAZY void write_sample_regions(layer_writer& layer) {
  define_reader(layer, "read", 1);
  const std::string x = centred_input(layer, 0);
  const std::string boxes = centred_input(layer, 1);
  write_through(layer, dtype::int32, [&](const std::string& y) {
    layer.statement("rq::kernels::sample_regions<std::int32_t>(", crop_shape_literal(layer), ", read, ", x, ", ", boxes,
                    ", ", y, ");");
  });
}

REQUANT_LAZY void write_pyramid_roi_align(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::pyramid_roi_align>>();
  std::vector<std::string> levels;
  std::vector<std::string> maps;
  for (std::size_t index = 1; index <= ops::definition<ops::pyramid_roi_align>::levels; ++index) {
    const operand& map = layer.context.input(index);
    const std::string read = define_reader(layer, text("read_", index), 0, literal(op.scale_of(index)));
    levels.push_back(stage_members::of(
        batch_literal(layer, index), real_from<fixed_real>(op.first_area(index)), read,
        "rq::sum_to_steps" + braced(map.map(), layer.context.output(0).map(), layer.context.arithmetic())));
    maps.push_back(centred_input(layer, index));
  }
  layer.define("rq::pyramid_level<>", "levels", "[]" + list_of(levels));
  const pyramid_pooling how = op.pooling();
  layer.define(
      "rq::pyramid_pooling", "how",
      braced(how.rows, how.columns, how.samples_down, how.samples_across, how.is_normalized, how.shifts_half_pixel));
  define_reader(layer, "read", 0);
  const std::string boxes = centred_input(layer, 0);
  const std::string sums = scratch_of(layer, "rq::fixed_real", count_along(layer.context, 1, 3));
  layer.statement("const std::span<const std::int32_t> maps[]", list_of(maps), ";");
  write_through(layer, dtype::int32, [&](const std::string& y) {
    layer.fail_if(text("rq::kernels::pyramid_roi_align<std::int32_t, rq::pyramid_level<>>(how, levels, read, ", boxes,
                       ", maps, ", y, ",\n      ", sums, ")"));
  });
}

}  // namespace requant::detail::cpp
