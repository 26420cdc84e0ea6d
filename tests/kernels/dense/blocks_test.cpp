// Matrix products whose weights have 4 bits, and a factor and a zero point for each block.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kernels/dense/problems.hpp"

namespace requant::test::dense_tests {
namespace {

template <class Arch>
constexpr bool has_block_kernel() {
  if constexpr (vector_architecture<Arch>) return Arch::byte_products != detail::byte_product_kind::none;
  return false;
}

/// A problem that points into this must not outlive it.
struct block_weights {
  std::size_t size;
  code_range range;
  std::vector<std::int8_t> codes{};
  std::vector<std::int32_t> zero_points{};
  std::vector<std::int32_t> factors{};

  std::size_t blocks_of(const convolution_shape& shape) const {
    return shape.output_channels * detail::ceil_div(shape.terms(), size);
  }

  void give_to(problem& target) const {
    const std::size_t depth = target.shape.terms();
    target.weight_zeros.clear();
    target.weights.clear();
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const std::size_t block = i / depth * detail::ceil_div(depth, size) + i % depth / size;
      target.weights.push_back(static_cast<std::int16_t>((codes[i] - zero_points[block]) * factors[block]));
    }
    target.blocks = {size, dense::integer_view(std::span(codes)), range, zero_points, factors};
  }
};

block_weights random_blocks(random_source& random, const convolution_shape& shape) {
  block_weights made{pick(random, {16, 32, 64}), random_codes(random, {4, 4, 4, 3})};
  const bool is_symmetric = random.next() % 2 == 0;
  const std::int64_t centre = (made.range.min + made.range.max + 1) / 2;
  const code_range factors{1, static_cast<std::int64_t>(pick(random, {15, 255, 1024}))};
  for (std::size_t i = 0; i < shape.weight_size(); ++i) {
    made.codes.push_back(static_cast<std::int8_t>(extreme_code(random, made.range)));
  }
  for (std::size_t i = 0; i < made.blocks_of(shape); ++i) {
    made.zero_points.push_back(static_cast<std::int32_t>(is_symmetric ? centre : extreme_code(random, made.range)));
    made.factors.push_back(static_cast<std::int32_t>(extreme_code(random, factors)));
  }
  return made;
}

/// Gives each channel a scale at which the greatest sum just fits the output.
void fit_scales(problem& target) {
  double greatest = 1;
  for (const std::int64_t sum : target.sums_by_definition()) {
    greatest = std::max(greatest, std::abs(static_cast<double>(sum)));
  }
  const code_range codes = target.output.encoding.codes;
  target.scales.assign(target.shape.output_channels,
                       multiplier::nearest(static_cast<double>(codes.max - codes.min + 1) / 2 / greatest, 24));
}

}  // namespace

TEST_CASE("weights in blocks give the sums of the weights that they stand for") {
  random_source random(21);
  std::set<std::string> names;
  for (int round = 0; round < 150; ++round) {
    INFO("round ", round);
    const std::size_t rows = pick(random, {1, 1, 2, 2, 3, 13, 70});
    const std::size_t depth = pick(random, {5, 16, 33, 64, 100, 290});
    problem made =
        random_problem(random, convolution_shape::matrix_product(rows, depth, pick(random, {2, 16, 37, 70})));
    const block_weights blocks = random_blocks(random, made.shape);
    blocks.give_to(made);
    fit_scales(made);
    names.insert(made.check_chosen_method());
  }
  if (has_block_kernel<richest_arch>()) CHECK(names == std::set<std::string>{"blocks", "blocks-vector"});
}

TEST_CASE("weights in blocks stay exact when every product is at its greatest, however deep") {
  struct extreme {
    std::int8_t code;
    std::int32_t zero_point;
  };
  for (const code_range inputs : {quint<8>::codes, qint<16>::codes}) {
    for (const auto [code, zero_point] : {extreme{0, 8}, {15, 7}, {0, 9}, {15, 0}, {0, 15}}) {
      for (const std::size_t depth : {256, 544, 576, 1024, 1056}) {
        for (const std::size_t rows : {1, 4}) {
          INFO("inputs to ", inputs.max, ", weight ", code - zero_point, ", depth ", depth, ", rows ", rows);
          problem made{.shape = convolution_shape::matrix_product(rows, depth, 3),
                       .input = {detail::storage_for(inputs), inputs, 0}};
          made.fill_input([&](std::size_t) { return inputs.max; });
          block_weights blocks{32, quint<4>::codes, std::vector(made.shape.weight_size(), code)};
          blocks.zero_points.assign(blocks.blocks_of(made.shape), zero_point);
          blocks.factors.assign(blocks.blocks_of(made.shape), 1024);
          blocks.give_to(made);
          fit_scales(made);
          made.check_chosen_method();
        }
      }
    }
  }
}

TEST_CASE("weights in blocks that were packed for one row serve any count of rows") {
  random_source random(22);
  for (const std::size_t rows : {2, 3, 80}) {
    problem many = random_problem(random, convolution_shape::matrix_product(rows, 96, 40));
    const block_weights blocks = random_blocks(random, many.shape);
    blocks.give_to(many);
    dense::layer one = many.layer();
    one.shape = convolution_shape::matrix_product(1, 96, 40);
    for_each_arch([&]<class Arch>(Arch) {
      if constexpr (has_block_kernel<Arch>()) {
        dense::engine<Arch> engine(one, many.output);
        std::vector<line> packed = rubbish(engine.packed_bytes());
        engine.pack(one, many.scales, packed.front().bytes.data());
        engine.set_rows(rows, 2);
        CHECK(many.sums(engine, packed) == many.sums_by_definition());
      }
    });
  }
}

TEST_CASE("each further weight in blocks of 32 is packed in less than 5 bits") {
  const auto packed_bytes = [](std::size_t depth) {
    problem made{.shape = convolution_shape::matrix_product(1, depth, 256)};
    block_weights blocks{32, qint<4>::codes, std::vector<std::int8_t>(made.shape.weight_size(), 7)};
    blocks.zero_points.assign(blocks.blocks_of(made.shape), 0);
    blocks.factors.assign(blocks.blocks_of(made.shape), 200);
    blocks.give_to(made);
    return dense::engine<richest_arch>(made.layer(), made.output).packed_bytes();
  };
  const std::size_t further_bits = 8 * (packed_bytes(512) - packed_bytes(256));
  CHECK((further_bits < 5 * 256 * 256) == has_block_kernel<richest_arch>());
}

}  // namespace requant::test::dense_tests
