// Seeded inputs for sweeps and property tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/core/qint.hpp>

namespace requant::test {

/// SplitMix64: the same numbers from every standard library.
class random_source {
 public:
  explicit random_source(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return mixed ^ (mixed >> 31);
  }

  /// In [low, high].
  std::int64_t integer(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(high - low + 1));
  }

  /// In [low, high).
  double real(double low, double high) { return low + (high - low) * (static_cast<double>(next() >> 11) * 0x1p-53); }

  std::vector<float> reals(std::size_t count, double low = -1, double high = 1) {
    std::vector<float> numbers(count);
    for (float& number : numbers) {
      number = static_cast<float>(real(low, high));
    }
    return numbers;
  }

  /// Codes over the whole range of `Q`, a quarter of them at its ends, where saturation shows.
  template <quantized_integer Q>
  std::vector<storage_t<Q>> codes(std::size_t count) {
    std::vector<storage_t<Q>> numbers(count);
    for (auto& number : numbers) {
      const std::int64_t end = next() % 2 == 0 ? Q::codes.min : Q::codes.max;
      number = saturate<Q>(next() % 4 == 0 ? end : integer(Q::codes.min, Q::codes.max));
    }
    return numbers;
  }

 private:
  std::uint64_t state_;
};

}  // namespace requant::test
