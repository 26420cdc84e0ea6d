#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include <requant/kernels/schemes.hpp>

#include "support/random.hpp"

namespace requant {
namespace {

TEST_CASE("each symmetry fits a range in its own way") {
  constexpr real_range range{-1.0F, 6.5F};
  static_assert(scheme{.bits = 4}.fit({-7, 1}) == affine{1, 0});
  static_assert(scheme{.bits = 4, .balance = symmetry::full_range}.fit({-7.5F, 1}) == affine{1, 0});
  static_assert(scheme{.bits = 4, .balance = symmetry::asymmetric}.fit(range) == affine{0.5F, -6});
  static_assert(scheme{.bits = 4, .is_signed = false, .balance = symmetry::asymmetric}.fit(range) == affine{0.5F, 2});
  static_assert(scheme{.bits = 4, .is_signed = false}.fit({0, 30}) == affine{2, 0});
  CHECK(scheme{.bits = 4, .power_of_two = true}.fit({-8, 1}) == affine{2, 0});
  CHECK(scheme{}.fit({0, 0}) == affine{1, 0});
}

TEST_CASE("a scheme gives a scale to the tensor, to each channel or to each block") {
  const std::array x{7.0F, -3.0F, 14.0F, 0.5F, -3.5F, 1.75F};
  std::array<std::int8_t, 6> codes{};
  std::array<affine, 4> maps{};

  kernels::fit_and_quantize<scheme{.bits = 4}>(x, 2, std::span(maps).first(1), codes);
  CHECK(codes == std::to_array<std::int8_t>({4, -2, 7, 0, -2, 1}));

  kernels::fit_and_quantize<scheme{.bits = 4, .scales = granularity::per_channel}>(x, 2, std::span(maps).first(2),
                                                                                   codes);
  CHECK(codes == std::to_array<std::int8_t>({4, -2, 7, 1, -7, 4}));

  constexpr scheme blocks{.bits = 4, .scales = granularity::per_block, .block_size = 2};
  static_assert(scale_count(blocks, 2, 6) == 4);
  kernels::fit_and_quantize<blocks>(x, 2, maps, codes);
  CHECK(maps == std::array{affine{1}, affine{2}, affine{0.5F}, affine{0.25F}});
  std::array<float, 6> restored{};
  kernels::dequantize<blocks>(codes, 2, maps, restored);
  CHECK(restored == x);
}

TEST_CASE("infinities and NaN do not set a scale") {
  using limits = std::numeric_limits<float>;
  std::array<std::int8_t, 3> codes{};
  std::array<affine, 1> maps{};
  kernels::fit_and_quantize<scheme{}>(std::array{-limits::infinity(), limits::quiet_NaN(), 254.0F}, 1, maps, codes);
  CHECK(maps[0] == affine{2, 0});
  CHECK(codes == std::to_array<std::int8_t>({-127, 0, 127}));
}

TEST_CASE("a round trip is within half a step") {
  constexpr scheme how{
      .bits = 11, .is_signed = false, .balance = symmetry::asymmetric, .scales = granularity::per_channel};
  const std::vector<float> x = test::random_source(1).reals(5 * 37, -2, 9);
  std::vector<std::uint16_t> codes(x.size());
  std::vector<float> restored(x.size());
  std::array<affine, 5> maps{};
  kernels::fit_and_quantize<how>(x, maps.size(), maps, codes);
  kernels::dequantize<how>(codes, maps.size(), maps, restored);
  for (std::size_t i = 0; i < x.size(); ++i) {
    CHECK(std::abs(restored[i] - x[i]) <= 0.501F * maps[i / 37].scale);
  }
}

TEST_CASE("fake quantization rounds to a small float's numbers, and saturates") {
  std::array x{-12.0F, 0.4F, 2.5F, 5.0F, 7.1F};
  const float scale = kernels::fit_scale<float4_e2m1>(x);
  CHECK(scale == 2);
  kernels::fake_quantize<float4_e2m1>(x, scale, x);
  CHECK(x == std::array{-12.0F, 0.0F, 2.0F, 4.0F, 8.0F});

  std::array y{1e9F, 1.125F, 1.126F};
  kernels::fake_quantize<float8_e5m2>(y, 1, y);
  CHECK(y == std::array{57344.0F, 1.0F, 1.25F});
}

}  // namespace
}  // namespace requant
