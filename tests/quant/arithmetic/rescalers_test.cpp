// The vector forms of `rounding::ties_up` for codes and for sums of 48 bits.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/quant/vector_rescaler.hpp>
#include <requant/quant/wide_rescaler.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant::rescaler_tests {
namespace {

__extension__ using int128 = __int128;

/// For a shift of at least 1.
std::int64_t ties_up(std::int64_t number, multiplier scale) {
  return static_cast<std::int64_t>((int128{number} * scale.mantissa + (int128{1} << (scale.shift - 1))) >> scale.shift);
}

/// Of any length, and often a power of two or all ones.
std::int32_t random_mantissa(test::random_source& random) {
  const std::int64_t limit = std::int64_t{1} << (random.next() % 2 == 0 ? 31 : random.integer(1, 31));
  const std::array choices{limit / 2, limit - 1, random.integer(0, limit - 1), random.integer(0, limit - 1)};
  return static_cast<std::int32_t>(choices[random.next() % choices.size()]);
}

struct tally {
  int tried = 0;
  int wrong = 0;
  int doubted = 0;
};

template <class Arch>
tally sweep_code_rescaler() {
  using rescaler = detail::code_rescaler<Arch>;
  test::random_source random(1);
  tally found;
  for (int trial = 0; trial < 40'000; ++trial) {
    const multiplier scale{random_mantissa(random), static_cast<std::int32_t>(random.integer(0, 48))};
    const std::int64_t reach = std::array{255, 32768, 65535}[trial % 3];
    if (!rescaler::takes(scale, reach)) continue;
    std::array<std::int32_t, detail::int32_lanes<Arch>::size> numbers{};
    std::array<std::int32_t, detail::int32_lanes<Arch>::size> results{};
    for (std::int32_t& number : numbers) {
      number = static_cast<std::int32_t>(random.next() % 2 == 0 ? random.integer(-reach, reach) : reach);
    }
    numbers[0] = static_cast<std::int32_t>(-reach);
    rescaler{scale}(detail::load_int32(numbers.data(), Arch{})).store_unaligned(results.data());
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      ++found.tried;
      if (results[i] != ties_up(numbers[i], scale)) ++found.wrong;
    }
  }
  return found;
}

/// A sum of up to 48 bits. With `is_near_tie` it is within two of one whose result is a tie.
std::int64_t random_sum(test::random_source& random, multiplier scale, bool is_near_tie) {
  if (!is_near_tie || scale.mantissa == 0) {
    const std::int64_t limit = std::int64_t{1} << random.integer(0, 47);
    return random.integer(-limit, limit - 1);
  }
  const int128 tie = int128{2 * random.integer(-70'000, 70'000) + 1} * (int128{1} << (scale.shift - 1));
  const int128 sum = tie / scale.mantissa + random.integer(-2, 2);
  return static_cast<std::int64_t>(std::clamp<int128>(sum, qint<48>::codes.min, qint<48>::codes.max));
}

template <class Arch>
tally sweep_wide_rescaler(bool is_near_tie) {
  using lanes = detail::int32_lanes<Arch>;
  using column = std::array<std::int32_t, lanes::size>;
  constexpr code_range known{4 - (1 << 17), (1 << 17) - 4};
  test::random_source random(2);
  tally found;
  for (int trial = 0; trial < 20'000; ++trial) {
    detail::wide_rescaler<Arch> rescaler;
    std::array<std::int64_t, lanes::size> expected{};
    column lows{};
    column highs{};
    for (std::size_t i = 0; i < lanes::size;) {
      const multiplier scale{random_mantissa(random), static_cast<std::int32_t>(random.integer(1, 90))};
      if (!detail::wide_rescaler<Arch>::takes(scale)) continue;
      const std::int64_t sum = random_sum(random, scale, is_near_tie);
      rescaler.set(i, scale);
      lows[i] = static_cast<std::int32_t>(sum);
      highs[i] = static_cast<std::int32_t>(sum >> 16);
      expected[i++] = ties_up(sum, scale);
    }
    lanes doubts(0);
    const lanes results = rescaler(lanes::load_unaligned(lows.data()), lanes::load_unaligned(highs.data()), doubts);
    for (std::size_t i = 0; i < lanes::size; ++i) {
      ++found.tried;
      if (doubts.get(i) != 0) {
        ++found.doubted;
      } else if (known.clamp(results.get(i)) != known.clamp(expected[i])) {
        ++found.wrong;
      }
    }
  }
  return found;
}

}  // namespace

TEST_CASE("codes are rescaled exactly by every multiplier that their rescaler takes") {
  test::for_each_arch([]<class Arch>(Arch) {
    if constexpr (vector_architecture<Arch>) {
      const tally found = sweep_code_rescaler<Arch>();
      CHECK(found.tried > 50'000);
      CHECK(found.wrong == 0);
    }
  });
}

TEST_CASE("a wide sum is rescaled exactly unless it is in doubt, which it seldom is away from a tie") {
  test::for_each_arch([]<class Arch>(Arch) {
    if constexpr (vector_architecture<Arch>) {
      const tally anywhere = sweep_wide_rescaler<Arch>(false);
      CHECK(anywhere.wrong == 0);
      CHECK(anywhere.doubted < anywhere.tried / 500);
      const tally near_ties = sweep_wide_rescaler<Arch>(true);
      CHECK(near_ties.wrong == 0);
      CHECK(near_ties.doubted > 0);
    }
  });
}

}  // namespace requant::rescaler_tests
