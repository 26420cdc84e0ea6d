// Softmax, normalisation, division and roots, against their definitions in double precision.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include <requant/kernels/divide.hpp>
#include <requant/kernels/float_normalise.hpp>
#include <requant/kernels/float_softmax.hpp>
#include <requant/kernels/normalise.hpp>
#include <requant/kernels/softmax.hpp>
#include <requant/quant/scheme.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

using reals = std::vector<double>;

template <class Code>
reals dequantized(const std::vector<Code>& codes, affine map) {
  reals numbers(codes.size());
  std::ranges::transform(codes, numbers.begin(), [&](Code code) { return map.dequantize(code); });
  return numbers;
}

template <quantized_type Q>
affine covering(float low, float high) {
  return scheme{.bits = Q::bits, .is_signed = Q::is_signed, .balance = symmetry::asymmetric}.fit({low, high});
}

/// Checks that `run(Arch{}, y)` gives the same codes on every architecture, within `tolerance` codes of `expected`.
template <quantized_type Out, class Run>
void check_codes(const reals& expected, affine out, double tolerance, const Run& run) {
  std::vector<storage_t<Out>> specified(expected.size());
  run(scalar{}, std::span(specified));
  double worst = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double exact = std::clamp<double>(expected[i] / out.scale + out.zero_point, Out::codes.min, Out::codes.max);
    worst = std::max(std::abs(specified[i] - exact), worst);
  }
  CHECK(worst <= tolerance);
  test::for_each_arch([&](auto arch) {
    std::vector<storage_t<Out>> y(expected.size());
    run(arch, std::span(y));
    CHECK(y == specified);
  });
}

template <class Run>
void check_floats(const reals& expected, const Run& run) {
  test::for_each_arch([&](auto arch) {
    std::vector<float> y(expected.size());
    run(arch, std::span(y));
    CHECK(
        std::ranges::equal(y, expected, [](float a, double b) { return std::abs(a - b) < 1e-5 * (1 + std::abs(b)); }));
  });
}

reals softmax_of(reals x, std::size_t length, std::span<const bool> keep = {}) {
  for (std::size_t i = 0; i < x.size() && !keep.empty(); ++i) {
    if (!keep[i % keep.size()]) x[i] = -1e30;
  }
  for (std::size_t first = 0; first < x.size(); first += length) {
    const std::span row(&x[first], length);
    const double peak = std::ranges::max(row);
    std::ranges::transform(row, row.begin(), [&](double score) { return std::exp(score - peak); });
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    std::ranges::transform(row, row.begin(), [&](double exponential) { return exponential / sum; });
  }
  return x;
}

reals log_softmax_of(const reals& x, std::size_t length) {
  reals y = softmax_of(x, length);
  std::ranges::transform(y, y.begin(), [](double share) { return std::log(share); });
  return y;
}

reals normalised(const normalisation_shape& shape, const reals& x, std::span<const float> scale,
                 std::span<const float> bias) {
  const auto group_of = [&](std::size_t i) {
    return i / shape.item_size() * shape.groups + i % shape.channels / shape.group_width();
  };
  const auto count = static_cast<double>(shape.group_size());
  reals means(x.size() / shape.group_size());
  reals variances(means.size(), shape.epsilon);
  for (std::size_t i = 0; i < x.size() && shape.subtracts_mean; ++i) {
    means[group_of(i)] += x[i] / count;
  }
  for (std::size_t i = 0; i < x.size(); ++i) {
    variances[group_of(i)] += std::pow(x[i] - means[group_of(i)], 2) / count;
  }
  reals y(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t channel = i % shape.channels;
    y[i] = (x[i] - means[group_of(i)]) / std::sqrt(variances[group_of(i)]) * scale[channel] + bias[channel];
  }
  return y;
}

constexpr std::array<std::size_t, 10> row_lengths{1, 2, 10, 31, 32, 33, 128, 197, 512, 2500};

constexpr std::array<normalisation_shape, 9> normalisations{{
    {.channels = 1},
    {.channels = 3},
    {.channels = 384},
    {.channels = 2051, .epsilon = 0.3F},
    {.channels = 77, .subtracts_mean = false},
    {.channels = 12, .positions = 35, .groups = 3},
    {.channels = 131, .positions = 9, .groups = 131},
    {.channels = 300, .positions = 4, .groups = 2},
    {.channels = 1, .positions = 33000},
}};

template <quantized_type In, quantized_type Out>
void check_softmax(double tolerance) {
  test::random_source random(In::bits + Out::bits);
  for (const std::size_t length : row_lengths) {
    for (const float spread : {0.5F, 12.0F, 40.0F, 5000.0F}) {
      INFO("length ", length, ", spread ", spread);
      const auto x = random.codes<In>(11 * length);
      const affine in = covering<In>(0, spread);
      const auto flags = std::make_unique<bool[]>(x.size());
      std::generate_n(flags.get(), x.size() - length, [&] { return random.next() % 8 == 0; });
      for (const std::size_t mask_size : {std::size_t{0}, length, x.size()}) {
        const std::span<const bool> keep(flags.get(), mask_size);
        const reals expected = softmax_of(dequantized(x, in), length, keep);
        const affine out = covering<Out>(0, mask_size == 0 ? static_cast<float>(std::ranges::max(expected)) : 1);
        check_codes<Out>(expected, out, tolerance, [&]<class Arch>(Arch, auto y) {
          kernels::softmax<In, Out, Arch>(length, in.scale, out)(x, y, keep);
        });
      }
      const affine out = covering<Out>(-std::min(spread, 500.0F) - 8, 0);
      check_codes<Out>(log_softmax_of(dequantized(x, in), length), out, 0.6, [&]<class Arch>(Arch, auto y) {
        kernels::log_softmax<In, Out, Arch>(length, in.scale, out)(x, y);
      });
    }
  }
}

template <quantized_type In, quantized_type Out>
void check_normalise(double tolerance) {
  test::random_source random(In::bits + Out::bits);
  for (const normalisation_shape& shape : normalisations) {
    INFO(shape.positions, " x ", shape.channels);
    // Items over the whole range; with the least variance, far from zero; with one outlier; and constant.
    auto x = random.codes<In>(4 * shape.item_size());
    std::fill(x.begin() + shape.item_size(), x.end(), In::codes.max);
    for (std::size_t i = 0; i < shape.item_size(); ++i) {
      x[shape.item_size() + i] = saturate<In>(In::codes.max - random.integer(0, 1));
    }
    x[2 * shape.item_size()] = In::codes.min;

    const std::vector<float> scale = random.reals(shape.channels, -2, 2);
    const std::vector<float> bias = random.reals(shape.channels);
    const affine out = covering<Out>(-5, 7);
    for (const affine in : {covering<In>(0, 0.01F), covering<In>(-300, 900)}) {
      check_codes<Out>(normalised(shape, dequantized(x, in), scale, bias), out, tolerance,
                       [&]<class Arch>(Arch, auto y) {
                         std::vector<std::int32_t> storage(kernels::normalise<In, Out, Arch>::storage_size(shape));
                         kernels::normalise<In, Out, Arch>(shape, in, out, scale, bias, storage)(x, y);
                       });
    }
  }
}

template <quantized_type In, quantized_type Out>
void check_division_and_roots() {
  test::random_source random(In::bits + Out::bits);
  const auto a = random.codes<In>(5003);
  std::vector<storage_t<In>> b = random.codes<In>(a.size());
  const affine in{1, static_cast<std::int32_t>(In::codes.min + 40)};
  std::iota(b.begin(), b.begin() + 100, In::codes.min);
  const reals tops = dequantized(a, in);
  const reals bottoms = dequantized(b, in);
  for (const double ratio : {1e-12, 0.37, 90.0, 41000.0, 3e9, 1e25}) {
    INFO("ratio ", ratio);
    const multiplier scale = multiplier::nearest(ratio, 12);
    const affine out{1, 7};
    reals expected(a.size());
    std::ranges::transform(tops, bottoms, expected.begin(),
                           [&](double top, double bottom) { return top == 0 ? 0 : top / bottom * scale.value(); });
    check_codes<Out>(expected, out, 0.55, [&]<class Arch>(Arch, auto y) {
      kernels::divide<In, In, Out, Arch>(a, in.zero_point, b, in.zero_point, scale, out.zero_point, y);
    });
    std::ranges::transform(bottoms, expected.begin(), [&](double x) { return scale.value() / x; });
    check_codes<Out>(expected, out, 0.55, [&]<class Arch>(Arch, auto y) {
      kernels::reciprocal<In, Out, Arch>(b, in.zero_point, scale, out.zero_point, y);
    });
    std::ranges::transform(bottoms, expected.begin(),
                           [&](double x) { return std::sqrt(std::max(x, 0.0)) * scale.value(); });
    check_codes<Out>(expected, out, 0.55, [&]<class Arch>(Arch, auto y) {
      kernels::square_root<In, Out, Arch>(b, in.zero_point, scale, out.zero_point, y);
    });
  }
}

}  // namespace

TEST_CASE("softmax and log-softmax are within a code, with and without a mask") {
  check_softmax<qint<8>, quint<8>>(0.7);
  check_softmax<quint<16>, qint<8>>(0.7);
  check_softmax<qint<16>, quint<6>>(0.7);
  check_softmax<quint<8>, qint<16>>(1);
  check_softmax<qint<16>, quint<16>>(1);
}

TEST_CASE("softmax to 8 bits loses at most two codes more to a long tail of tiny shares") {
  std::vector<std::uint8_t> x(512, 0);
  x[0] = 111;  // e^-11.1 is just below half a unit of Q15
  const affine in{0.1F};
  const affine out{1.0F / 255};
  check_codes<quint<8>>(softmax_of(dequantized(x, in), x.size()), out, 2.5, [&]<class Arch>(Arch, auto y) {
    kernels::softmax<quint<8>, quint<8>, Arch>(x.size(), in.scale, out)(x, y);
  });
}

TEST_CASE("softmax runs in place on ragged rows") {
  const auto x = test::random_source(3).codes<quint<8>>(37 * 20);
  const affine in{0.05F};
  const affine out{1.0F / 255};
  check_codes<quint<8>>(softmax_of(dequantized(x, in), 37), out, 0.7, [&]<class Arch>(Arch, auto y) {
    std::ranges::copy(x, y.begin());
    kernels::softmax<quint<8>, quint<8>, Arch>(37, in.scale, out)(y, y);
  });
}

TEST_CASE("normalisation is within a code, whatever the variance, and honours epsilon") {
  check_normalise<quint<8>, qint<8>>(0.51);
  check_normalise<qint<16>, quint<8>>(0.51);
  check_normalise<quint<16>, qint<16>>(0.75);
}

TEST_CASE("normalisation says when its weights do not fit") {
  using kernel = kernels::normalise<qint<8>, qint<8>>;
  const normalisation_shape shape{.channels = 1};
  std::vector<std::int32_t> storage(kernel::storage_size(shape));
  CHECK(kernel(shape, {}, {}, std::array{1e3F}, {}, storage).is_representable());
  CHECK_FALSE(kernel(shape, {}, {}, std::array{1e9F}, {}, storage).is_representable());
}

TEST_CASE("division, reciprocal and square root round correctly but for near ties, and saturate") {
  check_division_and_roots<qint<8>, qint<8>>();
  check_division_and_roots<quint<16>, qint<16>>();
  check_division_and_roots<qint<16>, quint<16>>();
}

TEST_CASE("the float kernels equal their definitions") {
  test::random_source random(5);
  for (const std::size_t length : row_lengths) {
    const std::vector<float> x = random.reals(3 * length, 970, 1000);
    const reals exact(x.begin(), x.end());
    check_floats(softmax_of(exact, length),
                 [&]<class Arch>(Arch, auto y) { kernels::float_softmax<Arch>(x, length, y); });
    check_floats(log_softmax_of(exact, length),
                 [&]<class Arch>(Arch, auto y) { kernels::float_log_softmax<Arch>(x, length, y); });
  }
  for (const normalisation_shape& shape : normalisations) {
    const std::vector<float> x = random.reals(2 * shape.item_size(), 3, 9);
    const std::vector<float> scale = random.reals(shape.channels);
    const std::vector<float> bias = random.reals(shape.channels);
    check_floats(normalised(shape, {x.begin(), x.end()}, scale, bias),
                 [&]<class Arch>(Arch, auto y) { kernels::float_normalise<Arch>(shape, x, scale, bias, y); });
  }
}

}  // namespace requant
