// A convolution that packs its own weights.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/kernels/self_packing_convolution.hpp>

#include "support/random.hpp"

namespace requant::self_packing_tests {

using codes = quint<8>;
using weight = qint<8>;

template <convolution_shape Shape>
struct constant_layer {
  static inline std::array<std::int8_t, Shape.weight_size()> weights{};
  static constexpr std::array<multiplier, 1> scales{multiplier::nearest(0.03 / Shape.terms())};
  static constexpr kernels::convolution_parameters<codes, weight, codes> given{
      .shape = Shape, .weights = weights, .scales = scales, .input_zero = 100, .output_zero = 128};
};

template <convolution_shape Shape>
void check_layer() {
  using layer = constant_layer<Shape>;
  using reference = kernels::unpacked_convolution<codes, weight, codes, arithmetic::exact, scalar>;
  test::random_source random(Shape.terms());
  std::ranges::copy(random.codes<weight>(Shape.weight_size()), layer::weights.begin());
  const auto x = random.codes<codes>(Shape.input_size());

  static const kernels::self_packing_convolution<codes, weight, codes, layer::given> kernel;
  CHECK(kernel.is_packed());
  std::vector<std::byte> scratch(kernel.scratch_bytes());
  std::vector<std::uint8_t> found(Shape.output_size());
  std::vector<std::uint8_t> expected(Shape.output_size());
  kernel(x, found, scratch);
  reference{layer::given}(x, expected, scratch);
  CHECK(found == expected);
}

TEST_CASE("the room that a layer reserves holds its packed weights, and its bits are those of unpacked ones") {
  constexpr auto axis = window_axis::sliding(12, 3, 1, 1, 1);
  check_layer<convolution_shape{
      .space = {.height = axis, .width = axis}, .input_channels = 96, .output_channels = 65}>();
  check_layer<convolution_shape{
      .space = {.height = axis, .width = axis}, .input_channels = 3, .output_channels = 3, .groups = 3}>();
  check_layer<convolution_shape::matrix_product(7, 2051, 33)>();
}

}  // namespace requant::self_packing_tests
