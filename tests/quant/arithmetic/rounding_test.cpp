#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include <requant/quant/arithmetic.hpp>
#include <requant/quant/vector_rescaler.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

constexpr std::array all_roundings{rounding::ties_up, rounding::ties_even, rounding::toward_zero, rounding::twice,
                                   rounding::float32};

/// A number of any length up to `bits`, often with trailing zeros so that products land on ties.
std::int64_t any_length(test::random_source& random, int bits) {
  const std::int64_t limit = std::int64_t{1} << (random.next() % 4 == 0 ? bits : random.integer(0, bits));
  if (random.next() % 8 == 0) return random.next() % 2 == 0 ? -limit : limit - 1;
  const std::int64_t zeros = random.next() % 2 == 0 ? 0 : random.integer(0, bits);
  return (random.integer(-limit, limit - 1) >> zeros) << zeros;
}

multiplier any_multiplier(test::random_source& random) {
  const std::int64_t mantissa = std::max<std::int64_t>(any_length(random, 31), -INT32_MAX);
  const std::int64_t shift = random.next() % 2 == 0 ? random.integer(28, 40) : random.integer(-31, 94);
  return {static_cast<std::int32_t>(mantissa), static_cast<std::int32_t>(shift)};
}

/// The definitions, step by step in 128 bits.
std::int32_t by_definition(std::int64_t sum, multiplier scale, rounding mode) {
  __extension__ using wide = __int128;
  const auto ties_up = [](wide value, int shift) { return (value + (wide{1} << (shift - 1))) >> shift; };
  const wide product = wide{sum} * scale.mantissa;
  wide result = 0;
  if (scale.shift <= 0) {
    result = product * (wide{1} << -scale.shift);
  } else if (mode == rounding::toward_zero) {
    result = product / (wide{1} << scale.shift);
  } else if (mode == rounding::twice && scale.shift > 31) {
    const wide first = ties_up(product, 31);
    result = first < 0 ? -ties_up(-first, scale.shift - 31) : ties_up(first, scale.shift - 31);
  } else {
    result = ties_up(product, scale.shift);
    const bool is_tie = ties_up(product - 1, scale.shift) != result;
    if (mode == rounding::ties_even && is_tie && result % 2 != 0) --result;
  }
  return static_cast<std::int32_t>(std::clamp<wide>(result, INT32_MIN, INT32_MAX));
}

TEST_CASE("each rounding treats quarters in its own way") {
  const auto quarters = [](rounding mode) {
    auto values = std::to_array<std::int32_t>({-10, -7, -6, -2, 1, 2, 5, 6, 10});
    for (std::int32_t& value : values) {
      value = detail::rescale(value, {1 << 30, 32}, mode);
    }
    return values;
  };
  CHECK(quarters(rounding::ties_up) == std::array{-2, -2, -1, 0, 0, 1, 1, 2, 3});
  CHECK(quarters(rounding::ties_even) == std::array{-2, -2, -2, 0, 0, 0, 1, 2, 2});
  CHECK(quarters(rounding::float32) == std::array{-2, -2, -2, 0, 0, 0, 1, 2, 2});
  CHECK(quarters(rounding::toward_zero) == std::array{-2, -1, -1, 0, 0, 0, 1, 1, 2});
  CHECK(quarters(rounding::twice) == std::array{-3, -2, -2, -1, 1, 1, 2, 2, 3});  // 1/4 -> 1/2 -> 1
}

TEST_CASE("rescaling is constexpr, and saturates to 32 bits") {
  static_assert(arithmetic::exact::rescale(1000, arithmetic::exact::from_ratio(0.1)) == 100);
  CHECK(arithmetic::exact::rescale(INT32_MAX, arithmetic::exact::from_ratio(3)) == INT32_MAX);
  CHECK(arithmetic::onnx::rescale(-(std::int64_t{1} << 47), arithmetic::onnx::from_ratio(1e30)) == INT32_MIN);
}

TEST_CASE("sums of up to 48 bits are rescaled as the definitions say") {
  test::random_source random(1);
  for (const rounding mode : std::span(all_roundings).first(4)) {
    int wrong = 0;
    for (int trial = 0; trial < 200'000; ++trial) {
      const std::int64_t sum = any_length(random, 47);
      const multiplier scale = any_multiplier(random);
      if (detail::rescale(sum, scale, mode) != by_definition(sum, scale, mode)) ++wrong;
    }
    CHECK(wrong == 0);
  }
}

template <rounding Mode, class Arch>
int count_wrong_lanes() {
  constexpr std::size_t lanes = detail::int32_lanes<Arch>::size;
  constexpr std::int64_t exact_limit = 1 << 27;
  test::random_source random(2);
  int wrong = 0;
  for (int trial = 0; trial < 40'000; ++trial) {
    std::array<multiplier, lanes> scales;
    std::array<std::int32_t, lanes> sums{};
    std::array<std::int32_t, lanes> results{};
    std::ranges::generate(scales, [&] { return any_multiplier(random); });
    std::ranges::generate(sums, [&] { return static_cast<std::int32_t>(any_length(random, 31)); });
    const detail::vector_rescaler<Mode, Arch> rescaler(scales);
    rescaler(detail::load_int32(sums.data(), Arch{})).store_unaligned(results.data());
    for (std::size_t i = 0; i < lanes; ++i) {
      const code_range exact{-exact_limit, exact_limit};
      const bool agrees = exact.clamp(results[i]) == exact.clamp(detail::rescale(sums[i], scales[i], Mode));
      if (!agrees || std::abs(std::int64_t{results[i]}) > 1 << 30) ++wrong;
    }
  }
  return wrong;
}

TEST_CASE("the vector form equals the scalar one for any mantissa and shift in any lane") {
  test::for_each_arch([]<class Arch>(Arch) {
    if constexpr (vector_architecture<Arch>) {
      for (const rounding mode : all_roundings) {
        CAPTURE(static_cast<int>(mode));
        CHECK(detail::visit_rounding(mode, [](auto known) { return count_wrong_lanes<known(), Arch>(); }) == 0);
      }
    }
  });
}

}  // namespace
}  // namespace requant
