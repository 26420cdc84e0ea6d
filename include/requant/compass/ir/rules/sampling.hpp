// The layers that read an image within regions, or along a grid.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/formats/common/compositions.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

// ---- RoiAlign and MaxRoiPool ----

/// From (image, y1, x1, y2, x2) to (image, x1, y1, x2, y2), and back.
inline shape swapped_region_columns() { return {0, 2, 1, 4, 3}; }

/// The regions in bottom 1, x first. One scale for both axes goes into `attributes`; two are applied here.
REQUANT_LAZY value_id scaled_regions(layer_import& in, const char* scale_key, attribute_map& attributes) {
  const value_id given = in_shape(in, real_bottom(in, 1), {elements_in(in.layer.bottom(1)) / 5, 5});
  const value_id regions = in(ops::gather::name, {given, in.integers(swapped_region_columns())}, {{"axis", 1}});
  const std::vector<float> scales = sized(in.layer.reals(scale_key), scale_key, 2);
  if (scales[0] != scales[1]) {
    return in(ops::mul::name,
              {regions, in.constant(vector_tensor<float>({1, scales[1], scales[0], scales[1], scales[0]}))});
  }
  attributes["spatial_scale"] = scales[0];
  return regions;
}

REQUANT_LAZY bool shifts_half_pixel(const layer& source) {
  return source.choice("coordinate_transformation_mode", {"HALF_PIXEL", "OUTPUT_HALF_PIXEL"}) == "HALF_PIXEL";
}

REQUANT_LAZY void import_roi_align(layer_import& in) {
  const shape size = integer_pair(in.layer, "pooled_shape");
  const shape samples = integer_pair(in.layer, "sample");
  attribute_map attributes{
      {"mode", spelling::lower(in.layer.choice("method", {"AVG", "MAX"}))},
      {"coordinate_transformation_mode", shifts_half_pixel(in.layer) ? "half_pixel" : "output_half_pixel"},
      {"output_height", size[0]},
      {"output_width", size[1]},
      {"sampling_ratio", samples[0]}};
  if (samples[1] != samples[0]) attributes["width_sampling_ratio"] = samples[1];
  const value_id regions = scaled_regions(in, "spatial_scale_value", attributes);
  in.finish(ops::roi_align::name, {real_bottom(in, 0), regions}, attributes);
}

REQUANT_LAZY void import_max_roi_pool(layer_import& in) {
  const shape y = extents_of(in.layer.top(), 4);
  attribute_map attributes{{"pooled_shape", shape{y[1], y[2]}}, {"round_half_up", 1}};
  const value_id regions = scaled_regions(in, "spatial", attributes);
  in.finish(ops::max_roi_pool::name, {real_bottom(in, 0), regions}, attributes);
}

REQUANT_LAZY port columns_of(const node_export& out, const port& rows, const shape& columns) {
  const port indices = out.add_constant(vector_tensor(columns), plain_port(dtype::int32, {}));
  layer& gather = out.add("Gather", {rows, indices},
                          {out.temporary(rows.with_extents({rows.extents.front(), std::ssize(columns)}))});
  gather.set("axis", 1);
  gather.set("batch_dims", 0);
  return gather.top();
}

/// [R, 5], as Compass has them.
REQUANT_LAZY port regions_y_first(const node_export& out) {
  const port given = out.bottom(1);
  const shape extents{given.extents.front(), 5};
  port regions = given;
  if (out.source.has_input(2)) {
    const port images = out.temporary(given.with_extents({extents[0], 1}));
    out.add("Cast", {out.reshaped(out.bottom(2), images.extents)}, {images}).set("to_dtype", images.format.name);
    regions = out.temporary(given.with_extents(extents));
    out.add("Concat", {images, given}, {regions}).set("axis", 1);
  }
  return columns_of(out, regions, swapped_region_columns());
}

REQUANT_LAZY layer& add_roi_align(const node_export& out, const port& x, const port& regions) {
  const auto op = out.as<ops::roi_align>();
  layer& added = out.add("RoiAlign", {x, regions}, {out.top()});
  added.set("method", spelling::upper(op.mode));
  added.set("coordinate_transformation_mode", spelling::upper(op.coordinate_transformation_mode));
  added.set("pooled_shape", shape{op.output_height, op.output_width});
  added.set("sample", shape{op.sampling_ratio, op.width_sampling_ratio.value_or(op.sampling_ratio)});
  added.set("spatial_scale_value", std::vector(2, op.spatial_scale));
  return added;
}

REQUANT_LAZY void write_roi_align(node_export& out) { add_roi_align(out, out.bottom(0), regions_y_first(out)); }

REQUANT_LAZY void write_max_roi_pool(node_export& out) {
  const auto op = out.as<ops::max_roi_pool>();
  require(op.round_half_up, "Compass rounds a negative corner between two pixels the other way");
  layer& added = out.add("MaxRoiPool", {out.bottom(0), regions_y_first(out)}, {out.top()});
  added.set("pooled_shape", op.pooled_shape);
  added.set("spatial", std::vector(2, op.spatial_scale));
}

// ---- Crops ----

/// The attributes for the size of the declared top.
REQUANT_LAZY attribute_map declared_image_size(const layer& source) {
  const shape y = extents_of(source.top(), 4);
  return {{"output_height", y[1]}, {"output_width", y[2]}};
}

REQUANT_LAZY std::string sampling_mode(const layer& source) {
  return source.choice("method", {"BILINEAR", "NEAREST"}) == "NEAREST" ? "nearest" : "linear";
}

REQUANT_LAZY const char* sampling_method(const std::string& mode) {
  require(mode == "linear" || mode == "nearest", "Compass has no mode '", mode, "'");
  return mode == "linear" ? "BILINEAR" : "NEAREST";
}

REQUANT_LAZY void import_crop_and_resize(layer_import& in) {
  const shape size = integer_pair(in.layer, "crop_size");
  const value_id images = in_shape(in, whole_bottom(in, 2), {elements_in(in.layer.bottom(2))});
  in.finish(ops::crop_and_resize::name, {real_bottom(in, 0), real_bottom(in, 1), images},
            {{"output_height", size[0]},
             {"output_width", size[1]},
             {"mode", sampling_mode(in.layer)},
             {"extrapolation_value", in.layer.real("extrapolation_value")}});
}

REQUANT_LAZY layer& add_crop_and_resize(const node_export& out) {
  const auto op = out.as<ops::crop_and_resize>();
  layer& added = out.add("CropAndResize", all_bottoms(out), {out.top()});
  added.set("method", sampling_method(op.mode));
  added.set("crop_size", shape{op.output_height, op.output_width});
  added.set("extrapolation_value", op.extrapolation_value);
  return added;
}

REQUANT_LAZY void import_roi_pooling(layer_import& in) {
  in.finish(ops::sample_regions::name, {real_bottom(in, 0), real_bottom(in, 1)}, declared_image_size(in.layer));
}

REQUANT_LAZY void write_roi_pooling(node_export& out) {
  require(out.bottom(0).extents.front() == 1, "Compass samples only one image");
  leave_integers(out);
  add_whole(out, "ROIPooling");
}

REQUANT_LAZY void import_pyramid(layer_import& in) {
  attribute_map attributes = declared_image_size(in.layer);
  if (in.layer.flag("proposal_normalized", false)) {
    attributes["normalized"] = 1;
  } else {
    attributes["half_pixel"] = std::int64_t{shifts_half_pixel(in.layer)};
    attributes["sampling_ratios"] = in.layer.integers("sample");
    attributes["spatial_scales"] = in.layer.reals("spatial_scale_value");
  }
  require(in.bottoms().size() == 5, "expected the boxes and 4 maps");
  std::vector<value_id> operands;
  for (std::size_t index = 0; index < in.bottoms().size(); ++index) {
    operands.push_back(real_bottom(in, index));
  }
  in.finish(ops::pyramid_roi_align::name, operands, attributes);
}

REQUANT_LAZY layer& add_pyramid(const node_export& out) {
  const auto op = out.as<ops::pyramid_roi_align>();
  require(out.bottom(0).extents.front() == 1, "Compass samples only one image");
  layer& added = out.add("PyramidROIAlign", all_bottoms(out), {out.top()});
  added.set("proposal_normalized", op.normalized);
  added.set("resize_height", op.output_height);
  added.set("resize_width", op.output_width);
  added.set("coordinate_transformation_mode", op.half_pixel ? "HALF_PIXEL" : "OUTPUT_HALF_PIXEL");
  added.set("sample", op.sampling_ratios);
  added.set("spatial_scale_value", op.spatial_scales);
  return added;
}

// ---- Grids ----

REQUANT_LAZY void import_affine_grid(layer_import& in) {
  const shape grid = extents_of(in.layer.top(), static_cast<std::size_t>(extents_of(in.layer.bottom(0), 3)[1]) + 2);
  const value_id spatial = in.integers({grid.begin() + 1, grid.end() - 1});
  in.set_top(0, transformed_pixels(in, real_bottom(in, 0), spatial, in.layer.flag("align_corners")));
}

REQUANT_LAZY void import_grid_sample(layer_import& in) {
  in.finish(ops::grid_sample::name, {real_bottom(in, 0), real_bottom(in, 1)},
            {{"mode", sampling_mode(in.layer)},
             {"padding_mode", spelling::lower(in.layer.choice("padding_mode", {"ZEROS", "BORDER"}))},
             {"align_corners", std::int64_t{in.layer.flag("align_corners")}}});
}

REQUANT_LAZY layer& add_grid_sample(const node_export& out) {
  const auto op = out.as<ops::grid_sample>();
  require(op.padding_mode != "reflection", "Compass has no padding by reflection");
  require(out.top().rank() > 3, "Compass does not sample along one axis");
  layer& added = out.add("GridSample", all_bottoms(out), {out.top()});
  added.set("method", sampling_method(op.mode));
  added.set("padding_mode", spelling::upper(op.padding_mode));
  added.set("align_corners", op.align_corners);
  return added;
}

}  // namespace requant::detail::compass
