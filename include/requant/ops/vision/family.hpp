// Operators on boxes, and on images at computed coordinates.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <requant/core/shape.hpp>
#include <requant/graph/family.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

/// An image is cut into `output_height` by `output_width` bins.
struct bin_attributes {
  std::string mode = "max";  ///< or "avg"
  std::int64_t output_height = 1;
  std::int64_t output_width = 1;

  void fields(auto& visit) {
    visit("mode", mode);
    visit("output_height", output_height);
    visit("output_width", output_width);
  }
};

}  // namespace detail

namespace ops {

/// x[N, spatial..., C], grid[N, points..., k] -> [N, points..., C]. A point has its last axis's coordinate first.
struct grid_sample {
  static constexpr std::string_view name = "GridSample";

  std::string mode = "linear";
  std::string padding_mode = "zeros";
  bool align_corners = false;

  void fields(auto& visit) {
    visit("mode", mode);
    visit("padding_mode", padding_mode);
    visit("align_corners", align_corners);
  }
};

/// For the k spatial extents in input 0, a row (x, y, ..., 1) for each pixel: its place in the coordinates of
/// GridSample. Multiplying these by a matrix makes an affine grid.
struct pixel_centres {
  static constexpr std::string_view name = "PixelCentres";

  bool align_corners = false;

  void fields(auto& visit) { visit("align_corners", align_corners); }
};

/// x[N, H, W, C], regions[R, 4] as (left, top, right, bottom), images[R]? -> [R, output_height, output_width, C]
///
/// Each bin is the mean of bilinear samples or, in mode "max", the largest of their weighted pixels. Without
/// `images`, the regions are [R, 5] and start with the image's number.
struct roi_align {
  static constexpr std::string_view name = "RoiAlign";

  std::string coordinate_transformation_mode = "half_pixel";
  std::string mode = "avg";
  std::int64_t output_height = 1;
  std::int64_t output_width = 1;
  std::int64_t sampling_ratio = 0;                   ///< samples along each side of a bin; 0 is one for each pixel
  std::optional<std::int64_t> width_sampling_ratio;  ///< if it is not that of the height
  float spatial_scale = 1;

  void fields(auto& visit) {
    visit("coordinate_transformation_mode", coordinate_transformation_mode);
    visit("mode", mode);
    visit("output_height", output_height);
    visit("output_width", output_width);
    visit("sampling_ratio", sampling_ratio);
    visit("width_sampling_ratio", width_sampling_ratio);
    visit("spatial_scale", spatial_scale);
  }
};

/// x[N, H, W, C], regions[R, 5] as (image, left, top, right, bottom) -> [R, pooled_shape..., C]
///
/// Each bin is the largest of its pixels, or 0 if it has none.
struct max_roi_pool {
  static constexpr std::string_view name = "MaxRoiPool";

  shape pooled_shape;
  float spatial_scale = 1;
  bool round_half_up = false;  ///< whether a negative corner between two pixels goes up, and not away from zero

  void fields(auto& visit) {
    visit("pooled_shape", pooled_shape);
    visit("spatial_scale", spatial_scale);
    visit("round_half_up", round_half_up);
  }
};

/// The patches of a deformable convolution, to which a plain one is then applied:
///   x[N, spatial..., C], offsets[N, output..., G * T * k], the kernel's extents, mask[N, output..., G * T]?
///   -> [N, output pixels, T, C]
/// Each of G groups of channels moves each of the T taps by its own offsets, samples there, and multiplies by the mask.
struct deformed_patches : detail::window_attributes {
  static constexpr std::string_view name = "DeformedPatches";

  std::int64_t offset_group = 1;

  void fields(auto& visit) {
    window_attributes::fields(visit);
    visit("offset_group", offset_group);
  }
};

/// Adds patches up into an image, channels first:
///   x[N, C * T, windows], the image's spatial extents, the kernel's extents -> [N, C, spatial...]
struct col2im : detail::window_attributes {
  static constexpr std::string_view name = "Col2Im";
};

/// boxes[N, B, 4], scores[N, classes, B], most boxes for each class?, most overlap?, score to beat? -> [kept, 3]
///
/// Takes the boxes of each class in order of score, and skips any whose intersection over union with one that it has
/// taken is past the limit. How many remain depends on the data, so the work is done when the node is planned.
struct non_max_suppression {
  static constexpr std::string_view name = "NonMaxSuppression";

  bool center_point_box = false;

  void fields(auto& visit) { visit("center_point_box", center_point_box); }
};

/// x[N, H, W, C] -> [N, output_height, output_width, C]. Bin i of n has the pixels from floor(i H / n) up to
/// ceil((i + 1) H / n).
struct adaptive_pool : detail::bin_attributes {
  static constexpr std::string_view name = "AdaptivePool";
};

/// Graham's fractional pooling: x[N, H, W, C] -> [N, output_height, output_width, C], in bins of two sizes whose order
/// follows from the seed. The generator starts afresh for each axis.
struct fractional_pool : detail::bin_attributes {
  static constexpr std::string_view name = "FractionalPool";

  bool pseudo_random = false;  ///< whether the larger bins are evenly spread, and not shuffled
  bool overlapping = false;    ///< whether a bin also has the first pixel of the next
  std::int64_t seed = 0;

  void fields(auto& visit) {
    bin_attributes::fields(visit);
    visit("pseudo_random", pseudo_random);
    visit("overlapping", overlapping);
    visit("seed", seed);
  }
};

/// The largest of x + weights over each window.
struct dilation : detail::window_attributes {
  static constexpr std::string_view name = "Dilation";
};

/// The least of x - weights over each window, with the weights reversed along each spatial axis.
struct erosion : detail::window_attributes {
  static constexpr std::string_view name = "Erosion";
};

using vision_family = family<grid_sample, pixel_centres, roi_align, max_roi_pool, deformed_patches, col2im,
                             non_max_suppression, adaptive_pool, fractional_pool, dilation, erosion>;

}  // namespace ops
}  // namespace requant
