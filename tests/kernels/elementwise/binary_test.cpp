#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include <requant/kernels/add.hpp>
#include <requant/kernels/multiply.hpp>
#include <requant/kernels/pooling.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

template <class Q>
encoding any_encoding(test::random_source& random, double span) {
  const auto scale = static_cast<float>(span * std::exp2(random.real(-3, 3) - Q::bits));
  const bool is_symmetric = Q::is_signed && random.next() % 2 == 0;
  return {{scale, is_symmetric ? 0 : static_cast<std::int32_t>(random.integer(Q::codes.min, Q::codes.max))}, Q::codes};
}

/// Sweeps sums and products of ragged lengths. Every arithmetic must equal its scalar form, and `exact` the real
/// result.
template <class A, class B, class Out>
void sweep() {
  test::random_source random(A::bits + Out::bits);
  for (std::size_t trial = 0; trial < 330; ++trial) {
    const auto kind = static_cast<arithmetic_kind>(trial % 2 == 0 ? 0 : trial / 2 % detail::arithmetic_names.size());
    const auto count = static_cast<std::size_t>(random.integer(1, trial % 10 == 0 ? 1100 : 80));
    const encoding a_codes = any_encoding<A>(random, 2);
    const encoding b_codes = any_encoding<B>(random, 2);
    encoding y_codes = any_encoding<Out>(random, 3);
    if (trial % 3 == 0) y_codes.codes = {y_codes.map.zero_point, std::max<std::int64_t>(y_codes.map.zero_point, 100)};
    const auto a = random.codes<A>(count);
    const auto b = random.codes<B>(count);
    const auto results = [&]<class Arch>(Arch) {
      std::array y{std::vector<storage_t<Out>>(count), std::vector<storage_t<Out>>(count)};
      kernels::add<A, B, Out, Arch>(a, b, addition(a_codes, b_codes, y_codes, kind), y[0]);
      kernels::multiply<A, B, Out, Arch>(a, b, multiplication(a_codes, b_codes, y_codes, kind), y[1]);
      return y;
    };
    CAPTURE(trial);
    const auto expected = results(scalar{});
    test::for_each_arch([&](auto arch) { CHECK(results(arch) == expected); });
    if (kind != arithmetic_kind::exact) continue;

    const auto error = [&](double real, std::int64_t code) {
      const double steps = real / y_codes.map.scale + y_codes.map.zero_point;
      const double held =
          std::clamp(steps, static_cast<double>(y_codes.codes.min), static_cast<double>(y_codes.codes.max));
      return std::abs(held - static_cast<double>(code));
    };
    double worst_sum = 0;
    double worst_product = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const double left = a_codes.map.dequantize(a[i]);
      const double right = b_codes.map.dequantize(b[i]);
      worst_sum = std::max(worst_sum, error(left + right, expected[0][i]));
      worst_product = std::max(worst_product, error(left * right, expected[1][i]));
    }
    const double coarsest = std::max(a_codes.map.scale, b_codes.map.scale) / y_codes.map.scale;
    CHECK(worst_sum <= 0.501 + coarsest / (Out::bits == 8 ? 64 : 512));
    CHECK(worst_product <= 0.501);
  }
}

TEST_CASE("sums and products are correctly rounded, and alike on every architecture") {
  sweep<quint<8>, quint<8>, quint<8>>();
  sweep<qint<8>, qint<8>, qint<8>>();
  sweep<qint<16>, qint<16>, qint<16>>();
  sweep<quint<16>, quint<16>, quint<16>>();
  sweep<quint<8>, qint<16>, qint<8>>();
  sweep<qint<16>, qint<16>, quint<8>>();
}

TEST_CASE("a sum may be written over an operand") {
  constexpr addition how({{0.5F, 1}, qint<8>::codes}, {{0.25F, 0}, qint<8>::codes}, {{1, -3}, qint<8>::codes});
  std::vector<std::int8_t> a(40, 10);       // 4.5
  const std::vector<std::int8_t> b(40, 8);  // 2
  kernels::add<qint<8>>(a, b, how, a);
  CHECK(a == std::vector<std::int8_t>(40, 4));
}

TEST_CASE("the mean of a whole image is right for any count of pixels and channels") {
  const encoding codes{{1, 3}, quint<8>::codes};
  for (const std::size_t pixels : {1, 31, 33, 101}) {
    for (const std::size_t channels : {5, 16, 48}) {
      // In image n, channel c counts up from 50 n + c, so its mean is that of the middle pixel.
      const auto pool = pooling_shape::global(2, pixels, channels);
      std::vector<std::uint8_t> x(pool.input_size());
      std::vector<std::uint8_t> means(pool.output_size());
      for (std::size_t i = 0; i < x.size(); ++i) {
        const std::size_t image = i / channels / pixels;
        x[i] = static_cast<std::uint8_t>(50 * image + i % channels + i / channels % pixels);
        means[image * channels + i % channels] = static_cast<std::uint8_t>(50 * image + i % channels + pixels / 2);
      }
      test::for_each_arch([&]<class Arch>(Arch) {
        std::vector<std::uint8_t> y(means.size());
        std::vector<std::int32_t> sums(pool.scratch_size());
        kernels::average_pool<quint<8>, quint<8>, Arch>(pool, x, averaging::global(codes, codes), y, sums);
        CHECK(y == means);
      });
    }
  }
}

TEST_CASE("pooling leaves the padding out") {
  const pooling_shape pool{.space = {.width = window_axis::sliding(3, 2, 1, 1, 1)}};
  const auto x = std::to_array<std::int8_t>({-100, -51, -70});
  const encoding codes{{1, 9}, qint<8>::codes};
  test::for_each_arch([&]<class Arch>(Arch) {
    std::array<std::int8_t, 4> y{};
    std::vector<std::int8_t> bytes(pool.scratch_size());
    kernels::max_pool<qint<8>, Arch>(pool, x, y, bytes);
    CHECK(y == std::to_array<std::int8_t>({-100, -51, -51, -70}));
    std::vector<std::int32_t> sums(pool.scratch_size());
    kernels::average_pool<qint<8>, qint<8>, Arch>(pool, x, averaging(codes, codes), y, sums);
    CHECK(y == std::to_array<std::int8_t>({-100, -75, -60, -70}));
    kernels::average_pool<qint<8>, qint<8>, Arch>(pool, x, averaging(codes, codes, arithmetic_kind::tflite), y, sums);
    CHECK(y == std::to_array<std::int8_t>({-100, -76, -61, -70}));
  });
}

}  // namespace
}  // namespace requant
