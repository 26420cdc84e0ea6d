// Times one kernel, with no graph: an int8 matrix product in scalar code and on the best vectors that the flags allow.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include <requant/requant_kernels.hpp>

namespace {

using activation = requant::quint<8>;
using weight = requant::qint<8>;
using parameters = requant::kernels::convolution_parameters<activation, weight, activation>;

template <class Arch>
std::vector<std::uint8_t> measure(const parameters& layer, const std::vector<std::uint8_t>& x) {
  const requant::kernels::convolution<activation, weight, activation, requant::arithmetic::exact, Arch> kernel(layer);
  std::vector<std::byte> packed(kernel.packed_bytes());
  std::vector<std::byte> scratch(kernel.scratch_bytes());
  std::vector<std::uint8_t> y(layer.shape.output_size());
  kernel.pack(layer, packed);

  using clock = std::chrono::steady_clock;
  std::chrono::duration<double> fastest = std::chrono::hours(1);
  for (int repeat = 0; repeat < 20; ++repeat) {
    const clock::time_point start = clock::now();
    kernel.run(x, packed, y, scratch);
    fastest = std::min<std::chrono::duration<double>>(fastest, clock::now() - start);
  }
  const auto products = static_cast<double>(y.size() * layer.shape.terms());
  std::printf("%6.1f G products a second: %.*s\n", products / fastest.count() / 1e9,
              static_cast<int>(kernel.name().size()), kernel.name().data());
  return y;
}

}  // namespace

int main() {
  const auto shape = requant::convolution_shape::matrix_product(/*rows*/ 128, /*depth*/ 256, /*columns*/ 256);
  std::mt19937 random(1);
  std::normal_distribution<double> trained(0, 30);  // the kernel that is chosen depends on the weights' spread
  std::vector<std::uint8_t> x(shape.input_size());
  std::vector<std::int8_t> weights(shape.weight_size());
  std::ranges::generate(x, [&] { return static_cast<std::uint8_t>(random()); });
  std::ranges::generate(weights, [&] { return requant::saturate<weight>(static_cast<std::int64_t>(trained(random))); });
  const std::vector scales{requant::multiplier::nearest(0.001)};
  const parameters layer{.shape = shape, .weights = weights, .scales = scales, .input_zero = 128, .output_zero = 128};

  const std::vector<std::uint8_t> expected = measure<requant::scalar>(layer, x);
  return measure<requant::best_arch>(layer, x) == expected ? EXIT_SUCCESS : EXIT_FAILURE;
}
