#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include <requant/kernels/float_convolution.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

using floats = std::vector<float>;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_written = -777;

struct problem {
  convolution_shape geometry;
  floats x;
  floats w;
  floats bias{};
  float min = -infinity;
  float max = infinity;
  bool keeps_scalar_bits = false;
};

/// Runs the tasks backwards, with scratch full of NaN, to show that neither matters.
template <class Arch>
floats convolve(const problem& given, bool transposed = false, float scale = 1) {
  kernels::float_convolution<Arch> kernel(given.geometry, given.min, given.max);
  if (given.keeps_scalar_bits) kernel.keep_scalar_bits();
  floats packed(kernel.packed_size(), std::nanf(""));
  if (transposed) {
    kernel.pack_transposed(given.w, given.bias, packed, scale);
  } else {
    kernel.pack(given.w, given.bias, packed, scale);
  }
  floats y(given.geometry.output_size(), not_written);
  for (std::size_t task = kernel.tasks(); task-- > 0;) {
    floats scratch(kernel.scratch_size(), std::nanf(""));
    kernel.run(task, given.x, packed, y, scratch);
  }
  return y;
}

/// One output by the definition.
float expected_output(const problem& given, std::size_t pixel, std::size_t output) {
  const convolution_shape& geometry = given.geometry;
  const auto& [depth, height, width] = geometry.space;
  const std::size_t image = pixel / geometry.space.output_pixels();
  const std::size_t first_channel = output / geometry.group_outputs() * geometry.group_inputs();
  float sum = given.bias.empty() ? 0 : given.bias[output];
  for (std::size_t tap = 0; tap < geometry.space.taps(); ++tap) {
    const std::size_t column = width.source(pixel % width.output, tap % width.kernel);
    const std::size_t row = height.source(pixel / width.output % height.output, tap / width.kernel % height.kernel);
    const std::size_t plane =
        depth.source(pixel / width.output / height.output % depth.output, tap / width.kernel / height.kernel);
    if (column >= width.input || row >= height.input || plane >= depth.input) continue;
    const std::size_t source = ((image * depth.input + plane) * height.input + row) * width.input + column;
    for (std::size_t channel = 0; channel < geometry.group_inputs(); ++channel) {
      sum += given.x[source * geometry.input_channels + first_channel + channel] *
             given.w[output * geometry.terms() + tap * geometry.group_inputs() + channel];
    }
  }
  return std::clamp(sum, given.min, given.max);
}

/// Small whole numbers make every sum exact in any order, so results must be equal and not merely close.
void check_against_definition(const convolution_shape& geometry, test::random_source& random) {
  const auto whole_numbers = [&](std::size_t count) {
    floats numbers(count);
    std::ranges::generate(numbers, [&] { return static_cast<float>(random.integer(-9, 9)); });
    return numbers;
  };
  problem given{geometry, whole_numbers(geometry.input_size()), whole_numbers(geometry.weight_size())};
  if (random.integer(0, 3) > 0) given.bias = whole_numbers(geometry.output_channels);
  if (random.integer(0, 1) > 0) given.min = -40;
  if (random.integer(0, 1) > 0) given.max = 300;

  floats expected(geometry.output_size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = expected_output(given, i / geometry.output_channels, i % geometry.output_channels);
  }
  test::for_each_arch([&]<class Arch>(Arch) { CHECK(convolve<Arch>(given) == expected); });
}

std::size_t pick(test::random_source& random, int low, int high) {
  return static_cast<std::size_t>(random.integer(low, high));
}

window random_window(test::random_source& random) {
  const auto axis = [&](int slack) {
    const std::size_t kernel = pick(random, 1, 3);
    const std::size_t dilation = pick(random, 1, 2);
    return window_axis::sliding((kernel - 1) * dilation + pick(random, 1, slack), kernel, pick(random, 1, 3),
                                pick(random, 0, 3), pick(random, 0, 3), dilation);
  };
  const std::size_t rank = pick(random, 1, 3);
  return {rank > 2 ? axis(2) : window_axis{}, rank > 1 ? axis(6) : window_axis{}, axis(12)};
}

TEST_CASE("a float matrix product takes its weights either way round, scaled, with a bias and a clamp") {
  const auto geometry = convolution_shape::matrix_product(2, 3, 2);
  const floats x{1, 2, 3, -4, 5, -6};
  test::for_each_arch([&]<class Arch>(Arch) {
    CHECK(convolve<Arch>({geometry, x, {1, 0, 2, -1, 1, 0}}) == floats{7, 1, -16, 9});
    CHECK(convolve<Arch>({geometry, x, {1, -1, 0, 1, 2, 0}}, true) == floats{7, 1, -16, 9});
    CHECK(convolve<Arch>({geometry, x, {1, 0, 2, -1, 1, 0}, {1, 2}, -5, 6}, false, 0.5F) == floats{4.5, 2.5, -5, 6});
  });
}

TEST_CASE("a float convolution reads zeros in uneven padding") {
  const convolution_shape geometry{.space = {.width = window_axis::sliding(4, 3, 2, 2, 1)}};
  test::for_each_arch(
      [&]<class Arch>(Arch) { CHECK(convolve<Arch>({geometry, {1, 2, 3, 4}, {100, 10, 1}}) == floats{1, 123, 340}); });
}

TEST_CASE("the fused clamp lets NaN through") {
  const problem given{convolution_shape::matrix_product(1, 1, 1), {std::nanf("")}, {1}, {}, 0, 6};
  test::for_each_arch([&]<class Arch>(Arch) { CHECK(std::isnan(convolve<Arch>(given)[0])); });
}

TEST_CASE("float matrix products equal the definition below, at and above every block size") {
  test::random_source random(1);
  for (const std::size_t rows : {0, 1, 5, 6, 7, 97}) {
    for (const std::size_t depth : {0, 1, 19, 289}) {
      for (const std::size_t columns : {0, 1, 16, 23, 259}) {
        CAPTURE(rows);
        CAPTURE(depth);
        CAPTURE(columns);
        check_against_definition(convolution_shape::matrix_product(rows, depth, columns), random);
      }
    }
  }
}

TEST_CASE("float convolutions equal the definition for any window and groups") {
  test::random_source random(2);
  for (int trial = 0; trial < 120; ++trial) {
    CAPTURE(trial);
    const std::size_t groups = trial % 2 == 0 ? 1 : pick(random, 2, 3);
    const std::size_t inputs = pick(random, 1, trial % 5 == 0 ? 120 : 9);
    check_against_definition(
        {pick(random, 1, 2), random_window(random), groups * inputs, groups * pick(random, 1, 20), groups}, random);
  }
}

TEST_CASE("float depthwise convolutions equal the definition for any window and channels") {
  test::random_source random(3);
  for (int trial = 0; trial < 60; ++trial) {
    CAPTURE(trial);
    const std::size_t channels = pick(random, 2, 160);
    check_against_definition({pick(random, 1, 2), random_window(random), channels, channels, channels}, random);
  }
}

TEST_CASE("a float convolution that keeps the scalar bits rounds each product before it is added") {
  // (1 + 2^-12)^2 = 1 + 2^-11 + 2^-24, whose last term only a fused product keeps.
  constexpr float factor = 1 + 0x1p-12F;
  const problem given{.geometry = convolution_shape::matrix_product(1, 1, 1),
                      .x = {factor},
                      .w = {factor},
                      .bias = {-1},
                      .keeps_scalar_bits = true};
  test::for_each_arch([&]<class Arch>(Arch) { CHECK(convolve<Arch>(given) == floats{0x1p-11F}); });
}

TEST_CASE("float convolutions that keep the scalar bits give them on every set") {
  test::random_source random(4);
  for (int trial = 0; trial < 40; ++trial) {
    CAPTURE(trial);
    const std::size_t channels = pick(random, 2, 120);
    const bool is_depthwise = trial % 2 == 0;
    const convolution_shape geometry{1, random_window(random), channels, is_depthwise ? channels : pick(random, 1, 40),
                                     is_depthwise ? channels : 1};
    const problem given{.geometry = geometry,
                        .x = random.reals(geometry.input_size()),
                        .w = random.reals(geometry.weight_size()),
                        .bias = random.reals(geometry.output_channels),
                        .keeps_scalar_bits = true};
    const floats expected = convolve<scalar>(given);
    test::for_each_arch([&]<class Arch>(Arch) { CHECK(convolve<Arch>(given) == expected); });
  }
}

}  // namespace
}  // namespace requant
