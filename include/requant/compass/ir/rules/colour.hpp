// The conversions between RGB and I420, which has a plane of luma and then two of chroma at half the size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/float_layers.hpp>

namespace requant::detail::compass {

/// (matrix (x - input offsets) + `rounding_term`) / 2^shift + output offsets, for pixels x[..., 3].
REQUANT_LAZY value_id converted_colours(const layer_import& in, value_id x, double rounding_term) {
  const std::vector<float> given = sized(in.layer.reals("coefficient"), "coefficient", 15);
  const std::int64_t shift = integer_within(in.layer, "coefficient_shift", {0, 31});
  const double unit = power_of_two(-static_cast<int>(shift));
  std::vector<float> matrix;
  std::vector<float> offsets;
  for (std::size_t row = 0; row < 3; ++row) {
    double offset = given[3 + row] + rounding_term * unit;
    for (std::size_t column = 0; column < 3; ++column) {
      matrix.push_back(static_cast<float>(given[6 + 3 * row + column] * unit));
      offset -= double{matrix.back()} * given[column];
    }
    offsets.push_back(static_cast<float>(offset));
  }
  const value_id mixed =
      in.main(ops::linear::name, {x, in.constant(tensor(shape{3, 3}, matrix)), in.constant(vector_tensor(offsets))});
  return in(ops::clip::name, {mixed}, {{"min", 0.0F}, {"max", 255.0F}});
}

/// The chroma of each 2 by 2 block is that of its top left pixel.
REQUANT_LAZY void import_rgb_to_yuv(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  const value_id planes = in.transpose(converted_colours(in, real_bottom(in, 0), 512), {0, 3, 1, 2});
  const value_id luma = in.slice(planes, 1, in.integers({0}), in.integers({1}));
  const value_id chroma = in(ops::slice::name, {planes, in.integers({1, 0, 0}), in.integers({3, x[1], x[2]}),
                                                in.integers({1, 2, 3}), in.integers({1, 2, 2})});
  in.set_top(0, in.concat({in_shape(in, luma, {x[0], -1}), in_shape(in, chroma, {x[0], -1})}, 1));
}

/// A row of chroma lies on an even row of luma, and a column between two columns of it.
REQUANT_LAZY void import_yuv_to_rgb(layer_import& in) {
  const shape y = extents_of(in.layer.top(), 4);
  const std::int64_t pixels = y[1] * y[2];
  require(y[1] % 2 == 0 && y[2] % 2 == 0 && in.layer.bottom(0).extents == shape{y[0], pixels * 3 / 2}, "the shape ",
          in.layer.bottom(0).extents, " is not that of ", y, " in I420");
  const value_id x = real_bottom(in, 0);
  const auto planes = [&](std::int64_t first, std::int64_t end, const shape& extents) {
    return in_shape(in, in.slice(x, 1, in.integers({first}), in.integers({end})), extents);
  };
  const auto stretched = [&](value_id chroma, std::int64_t width, const char* alignment) {
    return in(ops::round::name,
              {in(ops::resize::name, {chroma, no_value, no_value, in.integers({y[0], y[1], width, 2})},
                  {{"mode", "linear"}, {"coordinate_transformation_mode", alignment}})});
  };
  const value_id luma = planes(0, pixels, {y[0], y[1], y[2], 1});
  value_id chroma = in.transpose(planes(pixels, pixels * 3 / 2, {y[0], 2, y[1] / 2, y[2] / 2}), {0, 2, 3, 1});
  chroma = stretched(stretched(chroma, y[2] / 2, "asymmetric"), y[2], "half_pixel");
  in.set_top(0, in(ops::round::name, {converted_colours(in, in.concat({luma, chroma}, 3), 128)}));
}

}  // namespace requant::detail::compass
