#include <doctest/doctest.h>

#include <numeric>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/kernels/strided_copy.hpp>

#include "support/random.hpp"

using namespace requant;
using detail::permuted;
using detail::row_major_strides;

namespace {

tensor random_bytes(test::random_source& random, dtype type, const shape& extents) {
  tensor result(type, extents);
  std::ranges::generate(result.bytes(), [&] { return static_cast<std::byte>(random.next()); });
  return result;
}

/// The kernel against the loop that moves one element at a time.
void check_transpose(const tensor& x, const shape& order) {
  INFO(detail::text(x.type(), x.extents(), " by ", order));
  tensor y(x.type(), permuted(x.extents(), order));
  const kernels::strided_copy copy(size_of(x.type()), y.extents(), permuted(row_major_strides(x.extents()), order),
                                   row_major_strides(y.extents()));
  copy(x.bytes().data(), y.bytes().data());
  CHECK(y == detail::transposed(x, order));
}

constexpr std::array one_of_each_size{dtype::uint8, dtype::int16, dtype::int32, dtype::int64};

}  // namespace

TEST_CASE("strided_copy reverses, repeats and leaves gaps") {
  const tensor x({3}, std::vector<std::int16_t>{1, 2, 3});
  tensor y(dtype::int16, {2, 4});
  const kernels::strided_copy copy(2, shape{2, 3}, shape{0, -1}, shape{4, 1});
  copy(&x.bytes()[4], y.bytes().data());
  CHECK(y == tensor({2, 4}, std::vector<std::int16_t>{3, 2, 1, 0, 3, 2, 1, 0}));
}

TEST_CASE("strided_copy moves channels first and last, whatever their number") {
  test::random_source random(1);
  for (const dtype type : one_of_each_size) {
    for (std::int64_t channels = 0; channels <= 18; ++channels) {
      check_transpose(random_bytes(random, type, {2, channels, 7, 11}), {0, 2, 3, 1});
      check_transpose(random_bytes(random, type, {2, 7, 11, channels}), {0, 3, 1, 2});
    }
  }
}

TEST_CASE("strided_copy takes every second element of rows of any length") {
  test::random_source random(4);
  for (const dtype type : one_of_each_size) {
    const std::size_t size = size_of(type);
    for (std::int64_t length = 1; length <= 70; ++length) {
      const tensor x = random_bytes(random, type, {3, 2 * length - 1});
      tensor y(type, {3, length});
      kernels::strided_copy(size, y.extents(), shape{2 * length - 1, 2}, shape{length, 1})(x.bytes().data(),
                                                                                           y.bytes().data());
      for (std::int64_t i = 0; i < 3 * length; ++i) {
        REQUIRE(std::ranges::equal(y.bytes().subspan(i * size, size),
                                   x.bytes().subspan((2 * i - i / length) * size, size)));
      }
    }
  }
}

TEST_CASE("strided_copy moves runs of every length") {
  test::random_source random(2);
  for (std::int64_t run = 1; run <= 70; ++run) {
    check_transpose(random_bytes(random, dtype::uint8, {5, 3, run}), {1, 0, 2});
  }
}

TEST_CASE("strided_copy applies any permutation of up to six axes") {
  test::random_source random(3);
  for (int round = 0; round < 300; ++round) {
    shape extents(random.integer(0, 6));
    std::ranges::generate(extents, [&] { return random.integer(1, 4); });
    shape order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = order.size(); i > 1; --i) {
      std::swap(order[i - 1], order[random.next() % i]);
    }
    check_transpose(random_bytes(random, one_of_each_size[round % 4], extents), order);
  }
}
