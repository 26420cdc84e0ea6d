// Operators that change the number of pixels.
#pragma once

#include <string>
#include <string_view>

#include <requant/core/shape.hpp>
#include <requant/graph/family.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

struct sliding_pool : window_attributes {
  shape kernel_shape;
  bool ceil_mode = false;

  void fields(auto& visit) {
    window_attributes::fields(visit);
    visit("kernel_shape", kernel_shape);
    visit("ceil_mode", ceil_mode);
  }
};

}  // namespace detail

namespace ops {

/// Padding never wins. An optional output 1 tells where each maximum first occurs, as ONNX does: as a flat index into
/// [N, C, spatial...], whose spatial axes `storage_order` reverses. `flatten` may name other axes: HW, HWC or NHWC.
struct max_pool : detail::sliding_pool {
  static constexpr std::string_view name = "MaxPool";

  bool storage_order = false;
  std::string flatten = "NCHW";

  void fields(auto& visit) {
    sliding_pool::fields(visit);
    visit("storage_order", storage_order);
    visit("flatten", flatten);
  }
};

/// With `count_include_pad` the padding counts as zeros; what `ceil_mode` adds beyond the padding never counts.
struct average_pool : detail::sliding_pool {
  static constexpr std::string_view name = "AveragePool";

  bool count_include_pad = false;

  void fields(auto& visit) {
    sliding_pool::fields(visit);
    visit("count_include_pad", count_include_pad);
  }
};

/// The output is [N, 1..., C].
struct global_max_pool {
  static constexpr std::string_view name = "GlobalMaxPool";
};

/// The output is [N, 1..., C].
struct global_average_pool {
  static constexpr std::string_view name = "GlobalAveragePool";
};

/// Inputs: x, roi, scales and sizes, of which one of the last two is given. Nearest neighbours keep their codes. Linear
/// and cubic modes go one axis at a time; on codes they use 24-bit weights, and keep 11 fraction bits between axes.
struct resize {
  static constexpr std::string_view name = "Resize";

  std::string mode = "nearest";
  std::string coordinate_transformation_mode = "half_pixel";
  std::string nearest_mode = "round_prefer_floor";
  std::string keep_aspect_ratio_policy = "stretch";
  shape axes;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coeff_a = -0.75F;
  float extrapolation_value = 0;

  void fields(auto& visit) {
    visit("mode", mode);
    visit("coordinate_transformation_mode", coordinate_transformation_mode);
    visit("nearest_mode", nearest_mode);
    visit("keep_aspect_ratio_policy", keep_aspect_ratio_policy);
    visit("axes", axes);
    visit("antialias", antialias);
    visit("exclude_outside", exclude_outside);
    visit("cubic_coeff_a", cubic_coeff_a);
    visit("extrapolation_value", extrapolation_value);
  }
};

using pooling_family = family<max_pool, average_pool, global_max_pool, global_average_pool, resize>;

}  // namespace ops
}  // namespace requant
