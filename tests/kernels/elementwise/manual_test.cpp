// The code that the manual shows for the template library.
#include <doctest/doctest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/core/packed.hpp>
#include <requant/kernels/lookup.hpp>
#include <requant/kernels/requantize.hpp>
#include <requant/kernels/schemes.hpp>
#include <requant/quant/math.hpp>
#include <requant/quant/table.hpp>

namespace requant {

TEST_CASE("the manual's arithmetic") {
  const std::array<std::int32_t, 1> sums{10'000};
  const std::int32_t zero_point = -3;
  std::array<std::int8_t, 1> codes{};

  using target = arithmetic::tflite;

  constexpr multiplier scale = target::from_scales(0.0231F, 0.004F, 0.0519F);  // input, weights, output
  static_assert(target::rescale(10'000, scale) == 18);

  kernels::requantize<qint<8>, target>(sums, scale, zero_point, codes);  // int32 to int8, vectorised

  CHECK(codes[0] == 15);
}

TEST_CASE("the manual's scheme") {
  const std::size_t rows = 2;
  const std::vector<float> weights(rows * 64, 3.5F);

  // weights is [rows, columns]: 4 bits, with a scale for every 32 weights of a row.
  constexpr scheme w4{.bits = 4, .scales = granularity::per_block, .block_size = 32};

  std::vector<affine> maps(scale_count(w4, rows, weights.size()));
  std::vector<std::int8_t> codes(weights.size());
  kernels::fit_and_quantize<w4>(weights, rows, maps, codes);

  std::vector<std::byte> packed(packed_size<code_type<w4>>(codes.size()));
  pack<code_type<w4>>(codes, packed);

  CHECK(maps == std::vector<affine>(4, {0.5F, 0}));
  CHECK(packed == std::vector<std::byte>(64, std::byte{0x77}));
}

TEST_CASE("the manual's table") {
  const std::array<std::int8_t, 2> x{0, 16};
  std::array<std::uint8_t, 2> y{};

  constexpr lookup_table<qint<8>, quint<8>> sigmoid(math::sigmoid, {.scale = 1.0F / 16}, {.scale = 1.0F / 256});
  static_assert(sigmoid.worst_error(math::sigmoid) <= 0.5);

  kernels::lookup<qint<8>, quint<8>>(x, sigmoid.view(), y);

  CHECK(y == std::array<std::uint8_t, 2>{128, 187});  // 256 * sigmoid(1) = 187.15
}

}  // namespace requant
