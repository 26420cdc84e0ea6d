// The layers that more than one format has, and that are spelt out in other operators.
#pragma once

#include <cstdint>
#include <utility>

#include <requant/formats/common/node_builder.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail {

// ---- Attention ----

/// [B, S, H * D] -> [B, S, H, D]
REQUANT_LAZY value_id split_heads(const node_builder& make, value_id x, std::int64_t heads) {
  require(heads > 0, "the number of heads must be positive");
  const value_id count = make.integers({heads});
  return make.reshape(x, {make.extents(x, 0, 2), count, make(ops::div::name, {make.extent(x, 2), count})});
}

/// [B, S, H, D] -> [B, S, H * D]
REQUANT_LAZY value_id join_heads(const node_builder& make, value_id x) {
  return make.reshape(x, {make.extents(x, 0, 2), make(ops::reduce_prod::name, {make.extents(x, 2)})});
}

/// a[B, H, L, K] times b[B, G, K, N], where H / G neighbouring heads of `a` share one of `b`. Those heads are just more
/// rows of one matrix, so nothing is copied.
REQUANT_LAZY value_id grouped_product(const node_builder& make, value_id a, value_id b, attribute_map attributes = {}) {
  const value_id rows =
      make(ops::mul::name, {make(ops::div::name, {make.extent(a, 1), make.extent(b, 1)}), make.extent(a, 2)});
  const value_id stacked = make.reshape(a, {make.extent(a, 0), make.extent(b, 1), rows, make.extent(a, 3)});
  const value_id product = make(ops::matmul::name, {stacked, b}, std::move(attributes));
  return make.reshape(product, {make.extents(a, 0, 3), make.extent(product, 3)});
}

/// Turns pairs (a, b) of the leading `rotated` channels of x, which has 4 axes, into (a cos - b sin, a sin + b cos).
/// 0 stands for all the channels. A pair is either neighbours, or the same channel of two halves.
REQUANT_LAZY value_id rotate_pairs(const node_builder& make, value_id x, value_id cos, value_id sin,
                                   std::int64_t rotated, bool is_interleaved) {
  const value_id end = rotated == 0 ? make.extent(x, 3) : make.integers({rotated});
  const value_id half = make(ops::div::name, {end, make.integer(2)});
  const value_id stride = make.integers({is_interleaved ? 2 : 1});
  const value_id a = make.slice(x, 3, make.integers({0}), is_interleaved ? end : half, stride);
  const value_id b = make.slice(x, 3, is_interleaved ? make.integers({1}) : half, end, stride);
  const value_id real = make(ops::sub::name, {make(ops::mul::name, {a, cos}), make(ops::mul::name, {b, sin})});
  const value_id imaginary = make(ops::add::name, {make(ops::mul::name, {a, sin}), make(ops::mul::name, {b, cos})});

  const std::int64_t pair_axis = is_interleaved ? 4 : 3;
  const value_id pairs =
      make.concat({make.unsqueeze(real, {pair_axis}), make.unsqueeze(imaginary, {pair_axis})}, pair_axis);
  const value_id turned = make.reshape(pairs, {make.extents(x, 0, 3), end});
  return rotated == 0 ? turned : make.concat({turned, make.slice(x, 3, end, make.extent(x, 3))}, 3);
}

// ---- Norms ----

REQUANT_LAZY value_id power(const node_builder& make, value_id x, double exponent) {
  if (exponent == 1) return x;
  return exponent == 0.5 ? make(ops::sqrt::name, {x}) : make(ops::pow::name, {x, make.real(exponent)});
}

/// x / max(its L1 or L2 norm over `axes`, least)
REQUANT_LAZY value_id over_norm(const node_builder& make, value_id x, value_id axes, bool is_euclidean, float least) {
  const value_id norm = make(is_euclidean ? ops::reduce_l2::name : ops::reduce_l1::name, {x, axes});
  return make.main(ops::div::name, {x, make(ops::clip::name, {norm}, {{"min", least}})});
}

/// The mean of x^2 along the last axis, from `before` channels before each to `after` after it, with zeros outside.
REQUANT_LAZY value_id mean_square_of_channels(const node_builder& make, value_id x, std::int64_t before,
                                              std::int64_t after) {
  const value_id pixels = make.unsqueeze(make(ops::flatten::name, {make(ops::mul::name, {x, x})}, {{"axis", -1}}), {2});
  return make(ops::average_pool::name, {pixels},
              {{"kernel_shape", shape{before + 1 + after}}, {"pads", shape{before, after}}, {"count_include_pad", 1}});
}

struct response_curve {
  float bias;
  float alpha;
  float beta;
};

/// x * (bias + alpha * mean)^-beta, where `mean` has as many elements as x.
REQUANT_LAZY value_id damped(const node_builder& make, value_id x, value_id mean, const response_curve& curve) {
  const value_id scaled = make(ops::mul::name, {mean, make.real_like(curve.alpha, mean)});
  const value_id base = make(ops::add::name, {scaled, make.real_like(curve.bias, mean)});
  return make.main(ops::mul::name, {x, make.reshape(power(make, base, -curve.beta), {make.extents(x, 0)})});
}

// ---- Images ----

/// theta[N, k, k + 1] times the centre of each pixel of an image with the k extents `spatial` -> [N, spatial..., k]
REQUANT_LAZY value_id transformed_pixels(const node_builder& make, value_id theta, value_id spatial,
                                         bool aligns_corners) {
  const value_id centres = make(ops::pixel_centres::name, {spatial}, {{"align_corners", std::int64_t{aligns_corners}}});
  const value_id points =
      make.main(ops::matmul::name, {make(ops::cast_like::name, {centres, theta}), theta}, {{"transpose_b", 1}});
  return make.reshape(points, {make.extent(theta, 0), spatial, make.extent(theta, 1)});
}

}  // namespace requant::detail
