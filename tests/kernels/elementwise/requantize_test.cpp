#include <doctest/doctest.h>

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include <requant/kernels/quantize.hpp>
#include <requant/kernels/requantize.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

TEST_CASE("requantize rounds ties upwards and saturates to the bit width") {
  const auto sums = std::to_array<std::int32_t>({-3, -1, 1, 3, INT32_MIN, INT32_MAX, 0, 100});
  test::for_each_arch([&]<class Arch>(Arch) {
    std::array<std::int8_t, 8> y{};
    kernels::requantize<qint<4>, arithmetic::exact, Arch>(sums, multiplier::nearest(0.5), 0, y);
    CHECK(y == std::to_array<std::int8_t>({-1, 0, 1, 2, -8, 7, 0, 7}));
    kernels::requantize<qint<8>, arithmetic::exact, Arch>(sums, multiplier::nearest(10), 5, y, {-10, 100});
    CHECK(y == std::to_array<std::int8_t>({-10, -5, 15, 35, -10, 100, 5, 100}));
  });
}

TEST_CASE("requantize takes 48-bit sums with a multiplier for each channel") {
  const auto sums = std::to_array<std::int64_t>({3LL << 45, 7, -(1LL << 47), -7});
  const std::array scales{multiplier::nearest(0x1p-33), multiplier::nearest(1.5)};
  std::array<std::int16_t, 4> y{};
  kernels::requantize<qint<16>>(sums, scales, 0, y);
  CHECK(y == std::to_array<std::int16_t>({12288, 11, -16384, -10}));
}

TEST_CASE("quantize rounds ties to even, saturates, and sends NaN to the zero point") {
  using limits = std::numeric_limits<float>;
  const std::array x{0.25F, 0.75F, -0.25F, -1.25F, 1e30F, -limits::infinity(), limits::quiet_NaN(), 3.1F};
  test::for_each_arch([&]<class Arch>(Arch) {
    std::array<std::uint8_t, 8> codes{};
    kernels::quantize<quint<8>, Arch>(x, {0.5F, 11}, codes);
    CHECK(codes == std::to_array<std::uint8_t>({11, 13, 11, 9, 255, 0, 11, 17}));
    std::array<float, 8> y{};
    kernels::dequantize<quint<8>, Arch>(codes, {0.5F, 11}, y);
    CHECK(y == std::array{0.0F, 1.0F, 0.0F, -1.0F, 122.0F, -5.5F, 0.0F, 3.0F});
  });
}

/// The outputs of every kernel here for one seeded input of `count` elements.
template <class Q, class Arch>
std::vector<double> converted(std::size_t count) {
  test::random_source random(count);
  const auto zero_point = static_cast<std::int32_t>(random.integer(Q::codes.min, Q::codes.max));
  const auto sums = random.codes<qint<20>>(3 * count);
  std::vector<storage_t<Q>> y(3 * count);
  std::vector<double> all;
  const auto keep = [&](const auto& values) { all.insert(all.end(), values.begin(), values.end()); };

  std::vector<multiplier> scales(count);
  for (multiplier& scale : scales) {
    scale = multiplier::nearest(random.real(-1, 1) * detail::power_of_two(Q::bits - 19));
  }
  kernels::requantize<Q, arithmetic::exact, Arch>(sums, scales[0], zero_point, y);
  keep(y);
  kernels::requantize<Q, arithmetic::tflite, Arch>(sums, scales, zero_point, y);
  keep(y);
  kernels::requantize<Q, Q, arithmetic::exact, Arch>(random.codes<Q>(y.size()), 3, multiplier::nearest(1.3), 1, y);
  keep(y);

  const affine map{3.0F / static_cast<float>(1 << Q::bits), zero_point};
  std::vector<float> reals = random.reals(y.size(), -4, 4);
  kernels::quantize<Q, Arch>(reals, map, y);
  keep(y);
  kernels::dequantize<Q, Arch>(y, map, reals);
  keep(reals);
  return all;
}

TEST_CASE_TEMPLATE("conversions equal their scalar forms at every length", Q, qint<8>, quint<8>, qint<16>, quint<16>) {
  test::for_each_arch([]<class Arch>(Arch) {
    for (std::size_t count = 1; count < 70; ++count) {
      CHECK(converted<Q, Arch>(count) == converted<Q, scalar>(count));
    }
  });
}

}  // namespace
}  // namespace requant
