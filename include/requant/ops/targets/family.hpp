// The targets' own operators, which lowering introduces. Those with weights are in ops/linear/target_layers.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <requant/core/shape.hpp>
#include <requant/graph/attributes.hpp>
#include <requant/graph/family.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/ops/reduction/family.hpp>
#include <requant/ops/transposed_window.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

/// What Im2Row and TransposedIm2Row share.
struct patch_attributes {
  window_attributes window;
  shape kernel_shape;

  void fields(auto& visit) {
    window.fields(visit);
    visit("kernel_shape", kernel_shape);
  }
};

}  // namespace detail

namespace ops {

/// Rescales 8-bit codes in the graph's arithmetic, then looks them up in `table`, if there is one. It has an entry for
/// each code of the input's type, from the lowest up.
///
/// The rescale ends at `scale` and `zero_point`, which are the output's own unless they are given.
struct ethosu_identity {
  static constexpr std::string_view name = "EthosuIdentity";

  shared_tensor table;
  std::optional<float> scale;
  std::optional<std::int64_t> zero_point;

  void fields(auto& visit) {
    visit("table", table);
    visit("scale", scale);
    visit("zero_point", zero_point);
  }
};

/// An average pool of stride 1 over x[N, H, W, C] with each pixel repeated 2 x 2. Padding does not count, and the
/// output keeps the input's scale. `rounding` is TFL, NATURAL or TRUNCATE.
struct ethosu_upscale_pool {
  static constexpr std::string_view name = "EthosuUpscalePool";

  shape kernel_shape;
  shape pads;
  std::string rounding_mode = "TFL";

  void fields(auto& visit) {
    visit("kernel_shape", kernel_shape);
    visit("pads", pads);
    visit("rounding", rounding_mode);
  }
};

/// Conv(x, w) is Linear(Im2Row(x), w), with each output channel's weights as one row.
struct im2row : detail::patch_attributes {
  static constexpr std::string_view name = "Im2Row";
};

/// FlippedConvTranspose(x, w) is Linear(TransposedIm2Row(x), w), likewise.
struct transposed_im2row : detail::patch_attributes {
  static constexpr std::string_view name = "TransposedIm2Row";

  detail::transposed_attributes growth;

  void fields(auto& visit) {
    patch_attributes::fields(visit);
    growth.fields(visit);
  }
};

struct relu6 {
  static constexpr std::string_view name = "Relu6";
};

/// A Transpose that exchanges two axes.
struct swap_axes {
  static constexpr std::string_view name = "SwapAxes";

  std::int64_t axis1 = 0;
  std::int64_t axis2 = 1;

  void fields(auto& visit) {
    visit("axis1", axis1);
    visit("axis2", axis2);
  }

  REQUANT_LAZY shape order(std::size_t rank) const {
    shape axes = detail::first_axes(rank);
    std::swap(axes[detail::resolve_axis(axis1, rank)], axes[detail::resolve_axis(axis2, rank)]);
    return axes;
  }
};

/// The Euclidean norm of all elements, as a scalar.
struct vector_norm : detail::reduction {
  static constexpr std::string_view name = "VectorNorm";

  void fields(auto&) {}

  vector_norm() { keepdims = false; }
};

using targets_family =
    family<ethosu_identity, ethosu_upscale_pool, im2row, transposed_im2row, relu6, swap_axes, vector_norm>;

}  // namespace ops
}  // namespace requant
