// The product of two matrices of activations, against its definition in int64.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/kernels/dense/activation_product.hpp>

#include "kernels/dense/problems.hpp"

namespace requant::test::dense_tests {
namespace {

template <class Arch>
struct product_of {
  using type = dense::direct_product;
};

template <vector_architecture Arch>
struct product_of<Arch> {
  using type = dense::panel_product<Arch>;
};

struct two_matrices {
  dense::product_operands operands;
  std::vector<std::byte> a;
  std::vector<std::byte> b;

  /// Each ends with the last element that is read.
  two_matrices(const dense::product_operands& given, const auto& a_at, const auto& b_at) : operands(given) {
    const std::size_t b_rows = given.is_b_transposed ? given.columns : given.depth;
    const std::size_t b_length = given.is_b_transposed ? given.depth : given.columns;
    a = stored_codes(given.a, (given.rows - 1) * given.a_pitch + given.depth, a_at);
    b = stored_codes(given.b, (b_rows - 1) * given.b_pitch + b_length, b_at);
  }

  std::vector<std::int64_t> sums_by_definition() const {
    const dense::integer_view left(a.data(), operands.a.type);
    const dense::integer_view right(b.data(), operands.b.type);
    const std::size_t depth_stride = operands.is_b_transposed ? 1 : operands.b_pitch;
    const std::size_t column_stride = operands.is_b_transposed ? operands.b_pitch : 1;
    std::vector<std::int64_t> sums(operands.rows * operands.columns);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      for (std::size_t k = 0; k < operands.depth; ++k) {
        sums[i] += (left[i / operands.columns * operands.a_pitch + k] - operands.a.zero_point) *
                   (right[k * depth_stride + i % operands.columns * column_stride] - operands.b.zero_point);
      }
    }
    return sums;
  }

  /// In two tasks, of which the second keeps the b that the first has packed.
  template <class Arch>
  std::vector<std::int64_t> sums() const {
    const typename product_of<Arch>::type product(operands);
    std::vector<line> scratch = rubbish(product.scratch_bytes());
    std::vector<std::int64_t> all(operands.rows * operands.columns);
    const auto run = [&](std::size_t first, std::size_t rows) {
      const std::byte* start = a.data() + first * operands.a_pitch * operands.a.element_bytes();
      product.run({start, b.data(), rows, scratch.front().bytes.data(), first > 0}, [&](dense::sum_block block) {
        block.region.first_row += first;
        copy_sums(block, operands.columns, all);
      });
    };
    const std::size_t later_rows = operands.rows / 8;
    run(0, operands.rows - later_rows);
    if (later_rows > 0) run(operands.rows - later_rows, later_rows);
    return all;
  }

  void check() const {
    const std::vector<std::int64_t> expected = sums_by_definition();
    for_each_arch([&]<class Arch>(Arch) { CHECK(sums<Arch>() == expected); });
  }
};

dense::input_format random_format(random_source& random) {
  const code_range codes = random_codes(random, {8, 8, 12, 16, 16, 16});
  const std::int64_t zero_point = random.next() % 3 == 0 ? 0 : extreme_code(random, codes);
  return {detail::storage_for(codes), codes, static_cast<std::int32_t>(zero_point)};
}

}  // namespace

TEST_CASE("a product of activations has the sums of its definition, for any codes, pitches and ragged extents") {
  random_source random(31);
  for (int round = 0; round < 300; ++round) {
    INFO("round ", round);
    dense::product_operands operands{pick(random, {1, 2, 9, 17, 70}),
                                     pick(random, {1, 2, 7, 8, 33, 64, 150}),
                                     pick(random, {1, 7, 16, 25, 70}),
                                     random_format(random),
                                     random_format(random),
                                     random.next() % 2 == 0};
    operands.a_pitch += pick(random, {0, 0, 1, 40});
    operands.b_pitch += pick(random, {0, 0, 3, 64});
    // Small rows let the kernel keep to int32 although the types do not.
    const std::size_t small_rows = pick(random, {0, 0, 48, 70});
    const auto a_at = [&](std::size_t i) {
      if (i >= small_rows * operands.a_pitch) return extreme_code(random, operands.a.codes);
      return operands.a.codes.clamp(operands.a.zero_point + random.integer(-200, 200));
    };
    two_matrices(operands, a_at, [&](std::size_t) { return extreme_code(random, operands.b.codes); }).check();
  }
}

TEST_CASE("a row of probabilities is exact on both sides of the sum that int32 holds") {
  const dense::input_format shares{dtype::uint16, quint<16>::codes, 0};
  const dense::input_format values{dtype::int16, qint<16>::codes, 0};
  for (const std::int64_t total : {65535, 65536, 65537}) {  // 65536 * 32768 = 2^31
    for (const std::int64_t value : {-32768, 32767}) {
      INFO("total ", total, ", value ", value);
      const auto share_at = [&](std::size_t i) { return i == 0 ? total - 99 * 600 : 600; };
      const two_matrices product({1, 100, 9, shares, values}, share_at, [&](std::size_t) { return value; });
      CHECK(product.sums_by_definition().front() == total * value);
      product.check();
    }
  }
}

TEST_CASE("one large number of b takes a sum past int32, wherever it lies") {
  const dense::input_format shares{dtype::uint16, quint<16>::codes, 0};
  const dense::input_format values{dtype::int16, qint<16>::codes, -9000};
  constexpr std::size_t depth = 5;
  constexpr std::size_t columns = 35;
  for (const bool is_b_transposed : {false, true}) {
    for (std::size_t place = 0; place < depth * columns; ++place) {
      INFO("place ", place, ", transposed ", is_b_transposed);
      const two_matrices product(
          {1, depth, columns, shares, values, is_b_transposed}, [](std::size_t) { return 65535; },
          [&](std::size_t i) { return i == place ? 32769 - 9000 : -9000; });
      CHECK(std::ranges::max(product.sums_by_definition()) == std::int64_t{65535} * 32769);  // 2^31 + 32767
      product.check();
    }
  }
}

TEST_CASE("a deep product of codes that lie farthest from their zero points keeps all 48 bits") {
  const dense::input_format low{dtype::uint16, quint<16>::codes, 0};
  const dense::input_format high{dtype::int16, qint<16>::codes, 32767};
  for (const bool is_b_transposed : {false, true}) {
    const two_matrices product(
        {2, 32769, 3, low, high, is_b_transposed}, [](std::size_t) { return 65535; },
        [](std::size_t) { return -32768; });
    CHECK(product.sums_by_definition().front() == std::int64_t{-65535} * 65535 * 32769);
    product.check();
  }
}

}  // namespace requant::test::dense_tests
