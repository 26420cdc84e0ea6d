// Import rules for operators that read or write images at computed positions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <requant/formats/common/compositions.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Opset 16 says "bilinear" and "bicubic".
REQUANT_LAZY void import_grid_sample(node_import& in) {
  const auto mode = in.take<std::string>("mode", "linear");
  in.attributes["mode"] = mode.starts_with("bi") ? mode.substr(2) : mode;
  in.keep_channels_last();
}

/// (theta[N, k, k + 1], the image's shape) -> [N, spatial..., k]
REQUANT_LAZY value_id affine_grid(node_import& in, const node_builder& make) {
  const value_id spatial = make.slice(in.input(1), 0, make.integers({2}), make.integers({node_builder::to_the_end}));
  return transformed_pixels(make, in.input(0), spatial, in.take("align_corners", false));
}

REQUANT_LAZY void import_region_pool(node_import& in) {
  in.builder().note_rank(in.input(0), 4);
  in.set_input(0, in.channels_last(in.input(0)));
  const value_id pooled = in.add_main(in.op, in.inputs, in.attributes);
  in.builder().note_rank(pooled, 4);
  in.set_output(0, in.channels_first(pooled));
}

REQUANT_LAZY void import_roi_align(node_import& in) {
  if (in.opset < 16) in.attributes.emplace("coordinate_transformation_mode", "output_half_pixel");
  import_region_pool(in);
}

/// The taps of each patch lie in a row, which a kernel of one row then covers exactly.
REQUANT_LAZY void import_deform_conv(node_import& in) {
  const node_builder make = in.make();
  const std::int64_t groups = in.take("group", std::int64_t{1});
  in.attributes.erase("kernel_shape");  // the weights tell it
  const value_id weights = in.channels_last(in.input(1));
  const value_id kernel = make.extents(weights, 1, -1);
  const value_id offsets = in.channels_last(in.input(2));
  const value_id mask = in.has_input(4) ? in.channels_last(in.input(4)) : no_value;
  const value_id patches =
      in.add(ops::deformed_patches::name, {in.channels_last(in.input(0)), offsets, kernel, mask}, in.attributes);
  const value_id rows =
      make.reshape(weights, {make.extent(weights, 0), make.integers({1, -1}), make.extent(weights, -1)});
  const value_id y = in.add_main(ops::conv::name, {patches, rows, in.optional_input(3)}, {{"group", groups}});
  in.set_output(0, in.channels_first(make.reshape(y, {make.extents(offsets, 0, -1), make.extent(weights, 0)})));
}

/// The shape that the pooling would have taken: stride * (extent - 1) + kernel - padding on each spatial axis.
REQUANT_LAZY value_id unpooled_shape(node_import& in, const node_builder& make) {
  shape kernel = in.take("kernel_shape", shape{});
  const std::size_t rank = kernel.size();
  kernel = window_attributes::checked("kernel_shape", kernel, rank, 1);
  const shape strides = window_attributes::checked("strides", in.take("strides", shape{}), rank, 1);
  const shape pads = window_attributes::checked("pads", in.take("pads", shape{}), 2 * rank, 0);
  shape factors{1, 1};
  shape margins{0, 0};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    factors.push_back(strides[axis]);
    margins.push_back(kernel[axis] - strides[axis] - pads[axis] - pads[rank + axis]);
  }
  return make(ops::add::name,
              {make(ops::mul::name, {make.extents(in.input(0), 0), make.integers(factors)}), make.integers(margins)});
}

/// Scatters the elements among zeros. Their indices count through the whole output.
REQUANT_LAZY value_id max_unpool(node_import& in, const node_builder& make) {
  const value_id implied = unpooled_shape(in, make);
  const value_id extents = in.has_input(2) ? in.input(2) : implied;
  const auto flat = [&](value_id x) { return make.reshape(x, {make.integers({-1})}); };
  const value_id zeros =
      make(ops::expand::name, {make.real_like(0, in.input(0)), make(ops::reduce_prod::name, {extents})});
  return make.reshape(in.add_main(ops::scatter_elements::name, {zeros, flat(in.input(1)), flat(in.input(0))}),
                      {extents});
}

REQUANT_LAZY rule_table<node_reader> vision_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"AffineGrid", spelt_out<affine_grid>}, {"DeformConv", import_deform_conv},   {"GridSample", import_grid_sample},
      {"MaxRoiPool", import_region_pool},     {"MaxUnpool", spelt_out<max_unpool>}, {"RoiAlign", import_roi_align},
  };
  return rules;
}

}  // namespace requant::detail::onnx
