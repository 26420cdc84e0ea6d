// Sums that need more than 32 bits, and their way to codes.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "kernels/dense/problems.hpp"

namespace requant::test::dense_tests {
namespace {

/// Every input is the lowest code of 16 bits, and every weight is `weight`.
problem at_full_scale(std::size_t rows, std::size_t depth, std::int16_t weight) {
  problem made{.shape = convolution_shape::matrix_product(rows, depth, 19),
               .input = {dtype::int16, qint<16>::codes, 0},
               .output = {2, {0, qint<16>::codes}},
               .scales = {multiplier::nearest(0x1p-26)}};
  made.fill_input([](std::size_t) { return INT16_MIN; });
  made.weights.assign(made.shape.weight_size(), weight);
  return made;
}

}  // namespace

TEST_CASE("products of 16-bit activations have the sums of their definition") {
  random_source random(11);
  std::set<std::string> names;
  for (int round = 0; round < 80; ++round) {
    INFO("round ", round);
    const std::size_t rows = pick(random, {1, 1, 2, 7, 50});
    const std::size_t depth = pick(random, {3, 32, 129, 700, 2500});
    problem made = random_problem(random, convolution_shape::matrix_product(rows, depth, pick(random, {2, 16, 43})));
    const code_range codes = random_codes(random, {16});
    made.input = {detail::storage_for(codes), codes, static_cast<std::int32_t>(extreme_code(random, codes))};
    made.fill_input([&](std::size_t) { return extreme_code(random, codes); });
    names.insert(made.check_chosen_method());
  }
  CHECK(names.contains("widen-int48") == has_vectors);
  CHECK(names.contains("widen-carry") == has_vectors);
  CHECK(names.contains("widen-planes") == has_vectors);
}

TEST_CASE("no run of int32 sums overflows when every product is at its greatest") {
  for (const int weight : {-32768, -4096, -4095, -512, -511, -128, 127, 255, 256, 1023, 1024, 32767}) {
    for (const std::size_t rows : {1, 5}) {
      INFO("weight ", weight, ", rows ", rows);
      const problem extreme = at_full_scale(rows, 1030, static_cast<std::int16_t>(weight));
      CHECK(extreme.sums_by_definition().back() == std::int64_t{-32768} * 1030 * weight);
      extreme.check_chosen_method();
    }
  }
}

TEST_CASE("one heavy stretch of weights shortens the runs, wherever it lies") {
  constexpr std::size_t depth = 1200;
  for (const std::size_t column : {0, 9, 18}) {
    for (const std::size_t first : {0, 240, 1130}) {
      for (const std::size_t length : {31, 32, 33, 64, 70}) {  // 32 * 2^11 * 2^15 = 2^31
        INFO("column ", column, ", first ", first, ", length ", length);
        problem uneven = at_full_scale(3, depth, 0);
        std::fill_n(&uneven.weights[column * depth + first], length, -2048);
        uneven.check_chosen_method();
      }
    }
  }
}

TEST_CASE("carried sums are exact where the activations just fill a share of their range, or just pass it") {
  for (const int weight : {-32767, 9000}) {
    for (const std::int64_t lowest : {-32768, -5000, 16383}) {
      for (const std::int64_t span : {0, 8192, 8193, 8194, 16384, 16385, 16386, 32768, 32769, 32770, 65535}) {
        INFO("weight ", weight, ", lowest ", lowest, ", span ", span);
        constexpr std::size_t depth = 530;
        const std::int64_t highest = std::min<std::int64_t>(lowest + span, INT16_MAX);
        problem ends = at_full_scale(7, depth, static_cast<std::int16_t>(weight));
        ends.input.zero_point = -32768;
        ends.fill_input([&](std::size_t i) { return i / depth % 2 == 0 ? lowest : highest; });
        CHECK(ends.sums_by_definition().back() == (lowest + 32768) * std::int64_t{depth} * weight);
        CHECK((ends.check_chosen_method() == "widen-carry") == has_vectors);
      }
    }
  }
}

TEST_CASE("carried sums are exact for any window, where each box has its own range and the padding lies outside it") {
  random_source random(12);
  std::set<std::string> names;
  for (int round = 0; round < 60; ++round) {
    INFO("round ", round);
    const std::size_t groups = pick(random, {1, 1, 2});
    const auto axis = [&](std::size_t output) {
      const std::size_t kernel = pick(random, {1, 3});
      const std::size_t stride = pick(random, {1, 2});
      const std::size_t padding = kernel / 2 * pick(random, {0, 1});
      return window_axis{(output - 1) * stride + kernel - padding, output, kernel, stride, 1, padding};
    };
    problem made = random_problem(random, {.space = {axis(pick(random, {1, 2})), axis(5), axis(pick(random, {3, 75}))},
                                           .input_channels = groups * pick(random, {3, 20}),
                                           .output_channels = groups * pick(random, {5, 40}),
                                           .groups = groups});
    const code_range codes = random_codes(random, {16});
    made.input = {detail::storage_for(codes), codes, static_cast<std::int32_t>(extreme_code(random, codes))};
    const std::int64_t middle = extreme_code(random, codes);
    const auto reach = static_cast<std::int64_t>(pick(random, {100, 4000, 15000}));
    made.fill_input([&](std::size_t) {
      return random.next() % 2000 == 0 ? extreme_code(random, codes)
                                       : codes.clamp(middle + random.integer(-reach, reach));
    });
    made.weight_zeros.clear();
    std::ranges::generate(made.weights,
                          [&] { return static_cast<std::int16_t>(extreme_code(random, {-32767, 32767})); });
    const dense::engine<scalar> definition(made.layer(), made.output);
    const std::vector<std::int64_t> expected = made.sums(definition, made.packed_for(definition));
    for_each_arch([&]<class Arch>(Arch) {
      const dense::engine<Arch> engine(made.layer(), made.output);
      CHECK(made.sums(engine, made.packed_for(engine)) == expected);
      names.emplace(engine.name());
    });
  }
  CHECK(names.contains("widen-carry") == has_vectors);
}

TEST_CASE("a wide sum on a tie rounds up, and one just below it rounds down") {
  constexpr std::size_t columns = 40;
  problem ties{.shape = convolution_shape::matrix_product(3, 2, columns),
               .output = {2, {0, qint<16>::codes}},
               .scales = {multiplier::nearest(0x1p-30 * 3)}};
  ties.fill_input([](std::size_t) { return 0; });
  ties.weights.assign(ties.shape.weight_size(), 1);
  std::vector<std::int64_t> expected;
  for (std::int64_t column = 0; column < std::int64_t{columns}; ++column) {
    const std::int64_t halves = 2 * (column - 20) * 50 + 1;
    const std::int64_t below = column % 2;
    ties.bias.push_back(halves * (std::int64_t{1} << 29) - below);
    expected.push_back((3 * halves + 1) / 2 - below);
  }
  const dense::input_format codes{dtype::int16, qint<16>::codes, 0};
  const auto y = stored_codes(codes, 3 * columns, [&](std::size_t i) { return expected[i % columns]; });
  for_each_arch([&]<class Arch>(Arch) { CHECK(ties.run(dense::engine<Arch>(ties.layer(), ties.output)) == y); });
}

}  // namespace requant::test::dense_tests
