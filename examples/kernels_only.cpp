// The library without a graph: one scheme, one table made at compile time, and one kernel.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include <requant/kernels/lookup.hpp>
#include <requant/quant/math.hpp>
#include <requant/quant/scheme.hpp>
#include <requant/quant/table.hpp>

namespace {

using code = requant::qint<8>;

constexpr requant::scheme activations{.bits = 8, .balance = requant::symmetry::asymmetric};
constexpr requant::affine input = activations.fit({-4, 4});
constexpr requant::affine output = activations.fit({-0.17F, 4});

constexpr requant::lookup_table<code, code> gelu(requant::math::gelu, input, output);

}  // namespace

int main() {
  constexpr std::array reals{-3.0, -1.0, -0.5, 0.0, 0.5, 1.0, 3.0};
  std::array<std::int8_t, reals.size()> codes{};
  std::ranges::transform(reals, codes.begin(),
                         [](double real) { return static_cast<std::int8_t>(input.quantize(real, code::codes)); });

  requant::kernels::lookup<code, code>(codes, gelu.view(), codes);

  double worst = 0;
  for (std::size_t i = 0; i < reals.size(); ++i) {
    const double exact = requant::math::gelu(reals[i]);
    const double found = output.dequantize(codes[i]);
    std::printf("gelu(%4.1f) = %7.4f, and in 8 bits %7.4f\n", reals[i], exact, found);
    worst = std::max({worst, found - exact, exact - found});
  }
  return worst < input.scale ? EXIT_SUCCESS : EXIT_FAILURE;
}
