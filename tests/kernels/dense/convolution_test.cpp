#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <requant/kernels/convolution.hpp>
#include <requant/kernels/unpacked_convolution.hpp>

#include "kernels/dense/problems.hpp"
#include "support/archs.hpp"
#include "support/random.hpp"

using namespace requant;
using namespace requant::test::dense_tests;

namespace {

constexpr bool sums_bytes_in_int16 = richest_arch::name == isa::avx2 || richest_arch::name == isa::avx512_bw;

using axis = window_axis;

template <class In, class Weight, class Out, class Arch>
std::vector<storage_t<Out>> convolve(const kernels::convolution_parameters<In, Weight, Out>& parameters,
                                     const std::vector<storage_t<In>>& x, Arch) {
  const kernels::convolution<In, Weight, Out, arithmetic::exact, Arch> kernel(parameters);
  std::vector<std::byte> packed(kernel.packed_bytes());
  std::vector<std::byte> scratch(kernel.scratch_bytes());
  std::vector<storage_t<Out>> y(parameters.shape.output_size());
  kernel.pack(parameters, packed);
  kernel.run(x, packed, y, scratch);
  return y;
}

axis random_axis(test::random_source& random, std::size_t longest) {
  axis made{.kernel = pick(random, {1, 2, 3, 3, 5}), .dilation = pick(random, {1, 1, 1, 2, 3})};
  const std::size_t before = pick(random, {0, 1, 2, 4});
  const std::size_t after = pick(random, {0, 1, 2});
  const std::size_t shortest = std::max(made.reach(), before + after + 1) - before - after;
  return axis::sliding(shortest + random.next() % longest, made.kernel, pick(random, {1, 1, 2, 3}), before, after,
                       made.dilation);
}

/// Sweeps `rounds` layers whose shapes come from `make_shape`, and returns the kernels that the best architecture ran.
std::set<std::string> sweep(std::uint64_t seed, int rounds, const auto& make_shape) {
  test::random_source random(seed);
  std::set<std::string> names;
  for (int round = 0; round < rounds; ++round) {
    INFO("round ", round);
    names.merge(random_problem(random, make_shape(random)).check_every_method());
  }
  return names;
}

}  // namespace

TEST_CASE("a convolution pads with the zero point, adds the bias, rescales and clamps") {
  // Less its zero point the image is 1 2 3 / 4 5 6. There is one column of padding on the left and one row below.
  const std::vector<std::uint8_t> x{11, 12, 13, 14, 15, 16};
  const std::vector<std::int8_t> weights{1, 2, 3, 4, /**/ -1, 0, 0, -10};
  const std::vector<std::int32_t> bias{1, 0};
  const std::vector<multiplier> scales{multiplier::nearest(0.5), multiplier::nearest(2)};
  const kernels::convolution_parameters<quint<8>, qint<8>, qint<8>> parameters{
      .shape = {.space = {.height = axis::sliding(2, 2, 1, 0, 1), .width = axis::sliding(3, 2, 2, 1, 0)},
                .output_channels = 2},
      .weights = weights,
      .bias = bias,
      .scales = scales,
      .input_zero = 10,
      .output_zero = -20};
  // The sums are 19, 48, 9, 18 in the first channel, and -40, -62, 0, -5 in the second.
  const std::vector<std::int8_t> expected{-10, -100, 4, -128, -15, -20, -11, -30};
  test::for_each_arch([&](auto arch) { CHECK(convolve(parameters, x, arch) == expected); });
}

TEST_CASE("a matrix product of 16-bit operands keeps all 48 bits of its sums") {
  constexpr std::size_t depth = 4096;
  const std::vector<std::uint16_t> x(depth, 65535);
  std::vector<std::int16_t> weights(2 * depth, -32768);
  std::fill_n(weights.begin(), depth, 32767);
  // Each bias cancels all of its sum but 123 or -77.
  const std::vector<std::int64_t> bias{123 - 65535LL * 32767 * 4096, 65535LL * 32768 * 4096 - 77};
  const std::vector<multiplier> scales{multiplier::nearest(1)};
  const kernels::convolution_parameters<quint<16>, qint<16>, qint<16>> parameters{
      .shape = convolution_shape::matrix_product(1, depth, 2), .weights = weights, .bias = bias, .scales = scales};
  test::for_each_arch([&](auto arch) { CHECK(convolve(parameters, x, arch) == std::vector<std::int16_t>{123, -77}); });
}

TEST_CASE("unsigned weights are taken less their zero points") {
  const std::vector<std::int8_t> x{-128, 127};
  const std::vector<std::uint8_t> weights{0, 255, /**/ 255, 0};
  const std::vector<std::int32_t> zeros{255, 5};
  const std::vector<multiplier> scales{multiplier::nearest(1)};
  const kernels::convolution_parameters<qint<8>, quint<8>, qint<16>> parameters{
      .shape = convolution_shape::matrix_product(1, 2, 2), .weights = weights, .scales = scales, .weight_zeros = zeros};
  const std::vector<std::int16_t> expected{-128 * -255, -128 * 250 + 127 * -5};
  test::for_each_arch([&](auto arch) { CHECK(convolve(parameters, x, arch) == expected); });
}

TEST_CASE("every kernel equals the scalar one on matrix products") {
  const auto names = sweep(1, 120, [](test::random_source& random) {
    return convolution_shape::matrix_product(pick(random, {1, 2, 5, 7, 17, 49, 70, 131}),
                                             pick(random, {1, 3, 8, 16, 27, 64, 100, 600}),
                                             pick(random, {1, 4, 8, 9, 16, 24, 50, 128, 150, 260}));
  });
  CHECK(names.contains("widen") == has_vectors);
  CHECK(names.contains("widen-vector") == has_vectors);
  CHECK(names.contains("widen-planes") == has_vectors);
  for (const char* name :
       {"bytes-run2", "bytes-run4", "bytes-run8", "split", "split-run2", "split-run4", "split-run8"}) {
    CHECK(names.contains(name) == sums_bytes_in_int16);
  }
}

TEST_CASE("every kernel equals the scalar one on windows with groups, strides, dilations and uneven padding") {
  sweep(2, 160, [](test::random_source& random) {
    const std::size_t groups = pick(random, {1, 1, 1, 2, 3});
    const std::size_t axes = pick(random, {1, 2, 2, 2, 3});
    return convolution_shape{
        .batch = pick(random, {1, 1, 2}),
        .space = {axes == 3 ? random_axis(random, 2) : axis{}, axes >= 2 ? random_axis(random, 7) : axis{},
                  random_axis(random, axes == 1 ? 300 : 12)},
        .input_channels = groups * pick(random, {1, 3, 4, 16, 19}),
        .output_channels = groups * pick(random, {2, 7, 16, 20, 40}),
        .groups = groups};
  });
}

TEST_CASE("every kernel equals the scalar one on 3x3 windows of stride 1") {
  const auto names = sweep(3, 60, [](test::random_source& random) {
    const auto side = [&](std::initializer_list<std::size_t> lengths) {
      const std::size_t length = pick(random, lengths);
      const std::size_t before = pick(random, {0, 1, 1, 2});
      return axis::sliding(length, 3, 1, before, pick(random, {0, 1, 1}));
    };
    const std::size_t groups = pick(random, {1, 1, 1, 2});
    return convolution_shape{.batch = pick(random, {1, 1, 2}),
                             .space = {.height = side({3, 4, 7, 9}), .width = side({3, 8, 14, 30, 104})},
                             .input_channels = groups * pick(random, {1, 3, 3, 16, 16, 21, 21, 130}),
                             .output_channels = groups * pick(random, {9, 16, 35}),
                             .groups = groups};
  });
  CHECK(names.contains("winograd-2x2") == has_vectors);
  CHECK(names.contains("winograd-4x4") == has_vectors);
}

TEST_CASE("the depthwise kernel equals the scalar one") {
  const auto names = sweep(4, 250, [](test::random_source& random) {
    const std::size_t channels = pick(random, {1, 4, 8, 10, 16, 24, 33, 88, 160});
    return convolution_shape{.batch = pick(random, {1, 1, 2}),
                             .space = {.height = random_axis(random, 9), .width = random_axis(random, 45)},
                             .input_channels = channels,
                             .output_channels = channels,
                             .groups = channels};
  });
  CHECK(names.contains("depthwise") == has_vectors);
  CHECK(names.contains("depthwise-int48") == has_vectors);
}

TEST_CASE("the depthwise kernel equals the scalar one on five taps across, in several bands") {
  sweep(14, 60, [](test::random_source& random) {
    const std::size_t channels = pick(random, {4, 8, 9, 20, 33, 88});
    const axis width = axis::sliding(pick(random, {5, 6, 31, 150}), 5, pick(random, {1, 2}), pick(random, {0, 2}), 2);
    return convolution_shape{.space = {.height = random_axis(random, 6), .width = width},
                             .input_channels = channels,
                             .output_channels = channels,
                             .groups = channels};
  });
}

TEST_CASE("Winograd's kernels are exact with a bias that fits their output transform, and with one that does not") {
  constexpr std::int64_t products = 9LL * 16 * 255;
  for (const std::int64_t sum : {(1 << 25) - 1, 1 << 25, (1 << 29) - 1, 1 << 29}) {
    CAPTURE(sum);
    problem biased{.shape = {.space = {.height = axis::sliding(10, 3), .width = axis::sliding(10, 3)},
                             .input_channels = 16,
                             .output_channels = 19},
                   .scales = {multiplier::nearest(0x1p-24)}};
    biased.fill_input([](std::size_t) { return 255; });
    biased.weights.assign(biased.shape.weight_size(), 1);
    biased.bias.assign(19, sum - products);
    CHECK(biased.run(dense::engine<best_arch>(biased.layer(), biased.output)) ==
          std::vector<std::byte>(64 * 19, sum <= 1 << 25 ? std::byte{2} : std::byte{32}));
    const auto names = biased.check_every_method();
    CHECK(names.contains("winograd-2x2") == has_vectors);
    CHECK(names.contains("winograd-4x4") == has_vectors);
  }
}

TEST_CASE("a kernel is offered up to its bound and no further, and is exact there") {
  // Every input and weight is at its extreme, and the bias cancels the sums of the inner pixels.
  const auto kernels_for = [](std::size_t channels, std::int16_t weight) {
    problem extreme{.shape = {.space = {.height = axis::sliding(6, 3), .width = axis::sliding(6, 3)},
                              .input_channels = channels,
                              .output_channels = 3},
                    .scales = {multiplier::nearest(1)}};
    extreme.fill_input([](std::size_t) { return 255; });
    extreme.weights.assign(extreme.shape.weight_size(), weight);
    extreme.bias.assign(3, 5 - static_cast<std::int64_t>(9 * channels * 255) * weight);
    CHECK(extreme.run(dense::engine<best_arch>(extreme.layer(), extreme.output)) ==
          std::vector<std::byte>(16 * 3, std::byte{5}));
    return extreme.check_every_method();
  };
  // 9 * 255 * 128 * 114 < 2^25 < 9 * 255 * 128 * 115, and likewise 2^29 lies between 1827 and 1828 channels.
  CHECK(kernels_for(114, -128).contains("winograd-4x4") == has_vectors);
  CHECK_FALSE(kernels_for(115, -128).contains("winograd-4x4"));
  CHECK(kernels_for(1827, -128).contains("winograd-2x2") == has_vectors);
  CHECK_FALSE(kernels_for(1828, -128).contains("winograd-2x2"));
  // A run of n steps puts 2n weights in one int16 lane, and 255 * 128 < 2^15 < 255 * 129.
  CHECK(kernels_for(128, -2).contains("bytes-run32") == sums_bytes_in_int16);
  CHECK_FALSE(kernels_for(128, 3).contains("bytes-run32"));
  CHECK(kernels_for(64, 4).contains("bytes-run16") == sums_bytes_in_int16);
  CHECK(kernels_for(32, -8).contains("bytes-run8") == sums_bytes_in_int16);
  CHECK_FALSE(kernels_for(32, 9).contains("bytes-run8"));
  CHECK(kernels_for(32, 32).contains("bytes-run2") == sums_bytes_in_int16);
  CHECK_FALSE(kernels_for(32, -33).contains("bytes-run2"));
  CHECK(kernels_for(32, 65).contains("split") == sums_bytes_in_int16);
}

TEST_CASE("weights of 4 bits take half the memory of those of 8") {
  const auto packed_bytes = [](std::int8_t weight) {
    const std::vector<std::int8_t> weights(512 * 512, weight);
    const std::vector<multiplier> scales(1);
    return kernels::convolution<quint<8>, qint<8>, quint<8>>(
               {.shape = convolution_shape::matrix_product(1, 512, 512), .weights = weights, .scales = scales})
        .packed_bytes();
  };
  CHECK(packed_bytes(8) - packed_bytes(-8) == (has_vectors ? 512 * 512 / 2 : 0));
}

namespace {

template <class In, class Weight, class Out>
void sweep_unpacked() {
  using parameters = kernels::convolution_parameters<In, Weight, Out>;
  test::random_source random(In::bits + Weight::bits);
  for (int round = 0; round < 120; ++round) {
    const std::size_t groups = pick(random, {1, 1, 2, 19});
    const bool is_depthwise = groups == 19;
    const convolution_shape shape{
        pick(random, {1, 2}),
        {round % 8 == 0 ? random_axis(random, 2) : axis{}, random_axis(random, 5), random_axis(random, 7)},
        groups * (is_depthwise ? 1 : pick(random, {1, 3, 16, 37})),
        groups * (is_depthwise ? 1 : pick(random, {1, 8, 21})),
        groups};
    const double typical_sum = std::ldexp(std::sqrt(static_cast<double>(shape.terms())), In::bits + Weight::bits - 2);
    const auto x = random.codes<In>(shape.input_size());
    const auto weights = random.codes<Weight>(shape.weight_size());
    std::vector<typename parameters::bias_type> bias;
    std::vector<multiplier> scales;
    std::vector<std::int32_t> zeros;
    for (std::size_t channel = 0; channel < shape.output_channels; ++channel) {
      if (round % 4 != 0) bias.push_back(static_cast<typename parameters::bias_type>(random.real(-1, 1) * typical_sum));
      if (round % 3 == 0) zeros.push_back(static_cast<std::int32_t>(extreme_code(random, Weight::codes)));
      scales.push_back(multiplier::nearest(std::ldexp(random.real(0.1, 0.3), Out::bits) / typical_sum));
    }
    const parameters given{shape, weights, bias, scales, static_cast<std::int32_t>(extreme_code(random, In::codes)),
                           7,     zeros};
    INFO("round ", round);
    const auto expected = convolve(given, x, scalar{});
    test::for_each_arch([&]<class Arch>(Arch) {
      using kernel = kernels::unpacked_convolution<In, Weight, Out, arithmetic::exact, Arch>;
      std::vector<std::byte> scratch(kernel::scratch_bytes(shape), std::byte{0x7F});
      std::vector<storage_t<Out>> y(shape.output_size());
      kernel{given}(x, y, scratch);
      CHECK(y == expected);
    });
  }
}

}  // namespace

TEST_CASE("the unpacked convolution gives the bits of the packed one") {
  sweep_unpacked<quint<8>, qint<8>, quint<8>>();
  sweep_unpacked<qint<8>, quint<8>, qint<16>>();
  sweep_unpacked<qint<16>, qint<16>, qint<8>>();
}
