// Layers with their data, and running them through the dense kernels.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <requant/kernels/convolution.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant::test::dense_tests {

namespace dense = detail::dense;

// The set with the most kernels to choose from.
#if defined(REQUANT_AVX512)
using richest_arch = avx512_bw;
#elif defined(REQUANT_AVX2)
using richest_arch = avx2;
#else
using richest_arch = best_arch;
#endif
inline constexpr bool has_vectors = vector_architecture<best_arch>;

struct alignas(dense::cache_line) line {
  std::array<std::byte, dense::cache_line> bytes;
};

inline std::vector<line> rubbish(std::size_t bytes) {
  std::vector<line> lines(detail::ceil_div(bytes, sizeof(line)));
  std::ranges::fill(std::as_writable_bytes(std::span(lines)), std::byte{0x7F});
  return lines;
}

/// To their places in a matrix of `columns`.
inline void copy_sums(const dense::sum_block& block, std::size_t columns, std::vector<std::int64_t>& matrix) {
  for (std::size_t row = 0; row < block.region.rows; ++row) {
    for (std::size_t column = 0; column < block.region.columns; ++column) {
      matrix.at((block.region.first_row + row) * columns + block.region.first_column + column) = block.at(row, column);
    }
  }
}

/// `count` codes, as they are stored.
std::vector<std::byte> stored_codes(const dense::input_format& format, std::size_t count, const auto& code_at) {
  std::vector<std::byte> bytes;
  bytes.reserve(count * format.element_bytes());
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t code = code_at(i);
    bytes.push_back(static_cast<std::byte>(code));
    if (format.element_bytes() == 2) bytes.push_back(static_cast<std::byte>(code >> 8));
  }
  return bytes;
}

/// A layer with its data, in types that are chosen at run time.
struct problem {
  convolution_shape shape;
  dense::input_format input{dtype::uint8, quint<8>::codes, 0};
  dense::output_format output{1, {0, qint<8>::codes}};
  std::vector<std::byte> x{};
  std::vector<std::int16_t> weights{};
  std::vector<std::int32_t> weight_zeros{};
  std::vector<std::int64_t> bias{};
  std::vector<multiplier> scales{};
  std::size_t threads = 1;
  dense::weight_blocks blocks{};

  dense::layer layer() const {
    return {shape,   input, {weights.data(), dtype::int16}, weight_zeros, dense::integer_view(std::span(bias)),
            threads, blocks};
  }

  void fill_input(const auto& code_at) { x = stored_codes(input, shape.input_size(), code_at); }

  /// Of a matrix product.
  std::vector<std::int64_t> sums_by_definition() const {
    const dense::integer_view codes(x.data(), input.type);
    const std::size_t depth = shape.terms();
    std::vector<std::int64_t> sums(shape.output_size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const std::size_t row = i / shape.output_channels;
      const std::size_t column = i % shape.output_channels;
      const std::int64_t zero = weight_zeros.empty() ? 0 : weight_zeros[column];
      sums[i] = bias.empty() ? 0 : bias[column];
      for (std::size_t k = 0; k < depth; ++k) {
        sums[i] += (codes[row * depth + k] - input.zero_point) * (weights[column * depth + k] - zero);
      }
    }
    return sums;
  }

  template <class Arch>
  std::vector<line> packed_for(const dense::engine<Arch>& engine) const {
    std::vector<line> packed = rubbish(engine.packed_bytes());
    engine.pack(layer(), scales, packed.front().bytes.data());
    return packed;
  }

  /// The sums before they are rescaled, which show an error of one.
  template <class Arch>
  std::vector<std::int64_t> sums(const dense::engine<Arch>& engine, const std::vector<line>& packed) const {
    std::vector<line> scratch = rubbish(engine.scratch_bytes());
    std::vector<std::int64_t> all(shape.output_size());
    for (std::size_t task = 0; task < engine.tasks(); ++task) {
      engine.run_sums(task, {x.data(), packed.front().bytes.data(), scratch.front().bytes.data()},
                      [&](const dense::sum_block& block) { copy_sums(block, shape.output_channels, all); });
    }
    return all;
  }

  /// Compares the sums of a matrix product with their definition, and its outputs with the scalar kernel's. Returns the
  /// name of the kernel that `richest_arch` chose.
  std::string check_chosen_method() const {
    const std::vector<std::int64_t> expected_sums = sums_by_definition();
    const std::vector<std::byte> expected = run(dense::engine<scalar>(layer(), output));
    for_each_arch([&]<class Arch>(Arch) {
      const dense::engine<Arch> engine(layer(), output);
      INFO("kernel: ", std::string(engine.name()));
      CHECK(sums(engine, packed_for(engine)) == expected_sums);
      CHECK(run(engine) == expected);
    });
    return std::string(dense::engine<richest_arch>(layer(), output).name());
  }

  /// The output's bytes. Scratch starts as rubbish, and every output must be finished exactly once.
  template <class Arch>
  std::vector<std::byte> run(const dense::engine<Arch>& engine) const {
    const std::vector<line> packed = packed_for(engine);
    std::vector<line> scratch = rubbish(engine.scratch_bytes());
    std::vector<std::byte> y(shape.output_size() * output.element_bytes);
    std::vector<int> finished(shape.output_size());
    for (std::size_t task = engine.tasks(); task-- > 0;) {
      engine.run(task, {x.data(), packed.front().bytes.data(), scratch.front().bytes.data()}, y.data(),
                 [&](const dense::output_region& region) {
                   for (std::size_t i = 0; i < region.rows * region.columns; ++i) {
                     const std::size_t row = region.first_row + i / region.columns;
                     ++finished.at(row * shape.output_channels + region.first_column + i % region.columns);
                   }
                 });
    }
    CHECK(std::cmp_equal(std::ranges::count(finished, 1), finished.size()));
    return y;
  }

  /// Compares every method of every vector architecture with the scalar kernel, and returns the names of
  /// `richest_arch`'s.
  std::set<std::string> check_every_method() const {
    const std::vector<std::byte> expected = run(dense::engine<scalar>(layer(), output));
    const dense::layer source = layer();
    const auto bounds = dense::layer_bounds::of(source);
    std::set<std::string> names;
    for_each_arch([&]<class Arch>(Arch) {
      if constexpr (vector_architecture<Arch>) {
        dense::method_survey<Arch>(source, bounds).for_each([&](const dense::method& method) {
          const dense::engine<Arch> engine(source, bounds, output, method);
          const std::string name(engine.name());
          INFO("kernel: ", name);
          CHECK(run(engine) == expected);
          if (std::same_as<Arch, richest_arch>) names.insert(name);
        });
      }
    });
    return names;
  }
};

inline std::size_t pick(random_source& random, std::initializer_list<std::size_t> choices) {
  return choices.begin()[random.next() % choices.size()];
}

/// Mostly anywhere in `codes`, and often at an end.
inline std::int64_t extreme_code(random_source& random, code_range codes) {
  if (random.next() % 4 != 0) return random.integer(codes.min, codes.max);
  return random.next() % 2 == 0 ? codes.min : codes.max;
}

inline code_range random_codes(random_source& random, std::initializer_list<std::size_t> widths) {
  const auto bits = static_cast<int>(pick(random, widths));
  return code_range::of_width(bits, random.next() % 2 == 0);
}

/// Random types, codes and scales, such that most outputs lie within their range and an error of one in a sum often
/// shows.
inline problem random_problem(random_source& random, const convolution_shape& shape) {
  problem made{.shape = shape, .threads = pick(random, {1, 1, 2, 3})};
  const code_range inputs = random_codes(random, {8, 8, 8, 8, 8, 8, 4, 6, 12, 16});
  made.input = {detail::storage_for(inputs), inputs, static_cast<std::int32_t>(extreme_code(random, inputs))};
  made.fill_input([&](std::size_t) { return extreme_code(random, inputs); });

  const auto weight_codes =
      code_range::of_width(static_cast<int>(pick(random, {8, 8, 8, 8, 2, 4, 5, 6, 7, 11, 16})), true);
  for (std::size_t i = 0; i < shape.weight_size(); ++i) {
    made.weights.push_back(static_cast<std::int16_t>(extreme_code(random, weight_codes)));
  }

  const code_range outputs = random_codes(random, {8, 8, 8, 5, 16, 16});
  made.output = {size_of(detail::storage_for(outputs)),
                 {static_cast<std::int32_t>(random.integer(outputs.min, outputs.max)), outputs},
                 static_cast<rounding>(pick(random, {0, 0, 0, 0, 1, 2, 3, 4}))};
  if (random.next() % 4 == 0) made.output.encoding.codes.min = made.output.encoding.zero_point;

  const double typical_sum = static_cast<double>(inputs.max - inputs.min) * static_cast<double>(weight_codes.max) *
                             std::sqrt(static_cast<double>(shape.terms())) / 3;
  const bool has_weight_zeros = random.next() % 6 == 0;
  for (std::size_t channel = 0; channel < shape.output_channels; ++channel) {
    const auto span = static_cast<double>(outputs.max - outputs.min);
    made.scales.push_back(multiplier::nearest(random.real(0.1, 0.5) * span / typical_sum, 24));
    made.bias.push_back(static_cast<std::int64_t>(random.real(-typical_sum, typical_sum)));
    if (has_weight_zeros) made.weight_zeros.push_back(static_cast<std::int32_t>(extreme_code(random, weight_codes)));
  }
  return made;
}

}  // namespace requant::test::dense_tests
