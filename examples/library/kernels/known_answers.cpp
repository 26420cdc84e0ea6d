// A quick check of a set against `scalar`, for a CPU or an emulator that claims an instruction and gets it wrong.
// Between them the problems use the multiply-adds, the packing with saturation, the byte shuffles and the rounding of
// floats.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernel_table.hpp"

namespace requant::detail {
namespace {

// A whole tile of the widest set.
constexpr std::size_t rows = 6;
constexpr std::size_t depth = 16;
constexpr std::size_t columns = 64;

constexpr std::size_t length = rows * columns;
constexpr std::size_t cache_line = 64;

using answer = std::array<std::byte, length>;

/// Every byte, in scattered orders.
constexpr auto codes = [] {
  std::array<std::byte, depth * columns> all{};
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i] = static_cast<std::byte>(i * 167 + i / 256 + 255);
  }
  return all;
}();

constexpr encoding bytes{{0.05F, 120}, quint<8>::codes};

/// `input` is 8 or 16 bits wide.
answer matrix_product(const dense_kernels& section, dense::input_format input, double scale) {
  alignas(std::int16_t) const std::array x = codes;
  const dense::layer layer{.shape = convolution_shape::matrix_product(rows, depth, columns),
                           .input = input,
                           .weights = {codes.data(), dtype::int8}};
  const dense_kernel kernel = section.choose(layer, dense::layer_bounds::of(layer), {1, {128, quint<8>::codes}});
  std::vector<std::byte> packed(kernel.packed_bytes);
  std::vector<std::byte> scratch(kernel.scratch_bytes + cache_line);
  std::byte* const aligned = scratch.data() + -reinterpret_cast<std::uintptr_t>(scratch.data()) % cache_line;
  section.pack(kernel, layer, std::array{multiplier::nearest(scale)}, packed.data());
  answer y{};
  for (std::size_t task = 0; task < kernel.tasks; ++task) {
    section.run(kernel, task, {x.data(), packed.data(), aligned}, y.data(), [](const dense::output_region&) {});
  }
  return y;
}

answer sum(const binary_kernels& section) {
  const auto parameters = sum_parameters::of(combination::sum, arithmetic_kind::exact, bytes, bytes, bytes);
  answer y{};
  section.add({dtype::uint8, codes.data()}, {dtype::uint8, &codes[length + 1]}, parameters, {dtype::uint8, y.data()},
              length);
  return y;
}

answer looked_up(const lookup_kernels& section) {
  answer y{};
  section.direct({dtype::uint8, codes.data()}, {codes.data(), 256, 0}, {dtype::uint8, y.data()}, length);
  return y;
}

answer quantized(const quantize_kernels& section) {
  std::array<float, length> x{};
  std::transform(codes.begin(), codes.begin() + length, x.begin(),
                 [](std::byte code) { return std::to_integer<std::int8_t>(code); });
  answer y{};
  section.quantize(x.data(), {2, 3}, qint<8>::codes, {dtype::int8, y.data()}, length);
  return y;
}

std::array<answer, 5> answers_of(const kernel_table& table) {
  return {matrix_product(table, {dtype::uint8, quint<8>::codes, 120}, 0x1.3p-9),
          matrix_product(table, {dtype::int16, qint<16>::codes, 0}, 0x1.3p-17), sum(table), looked_up(table),
          quantized(table)};
}

}  // namespace

bool gives_known_answers(const kernel_table& table, const kernel_table& reference) {
  return answers_of(table) == answers_of(reference);
}

}  // namespace requant::detail
