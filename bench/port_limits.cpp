// The speed of the execution ports: a tile of twelve sums, with operands that never leave the first-level cache.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include <requant/simd/float_lanes.hpp>
#include <requant/simd/hints.hpp>
#include <requant/simd/primitives.hpp>

#include "harness.hpp"

namespace requant::bench {
namespace {

using namespace detail;

/// Products a second, at best, of `multiply_add(first sum, second sum, left, first right, second right)`.
template <class Sum, class Left, class Right>
REQUANT_FLATTEN double fastest_rate(const auto& multiply_add) {
  constexpr std::size_t rows = 6;
  constexpr std::size_t steps = 50'000;
  Left left[rows]{};
  Right right[2]{};
  auto shortest = std::chrono::duration<double>::max();
  for (int trial = 0; trial < 200; ++trial) {
    Sum sums[rows][2];
    REQUANT_UNROLL(6)
    for (auto& row : sums) {
      row[0] = row[1] = Sum(0);
    }
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t step = 0; step < steps; ++step) {
      keep_in_memory(left);
      keep_in_memory(right);
      REQUANT_UNROLL(6)
      for (std::size_t r = 0; r < rows; ++r) {
        multiply_add(sums[r][0], sums[r][1], left[r], right[0], right[1]);
      }
    }
    Sum total(0);
    REQUANT_UNROLL(6)
    for (const auto& row : sums) {
      total += row[0] + row[1];
    }
    benchmark::DoNotOptimize(total);
    shortest = std::min<std::chrono::duration<double>>(shortest, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(steps * rows * 2 * Left::size) / shortest.count();
}

/// With the widest multiply-add that is exact for any 8-bit operands.
template <class Arch>
double integer_limit() {
  using sums = batch<std::int32_t, Arch>;
  if constexpr (Arch::byte_products == byte_product_kind::exact_quads) {
    return fastest_rate<sums, batch<typename Arch::quad_byte, Arch>, batch<std::int8_t, Arch>>(
        [](sums& first, sums& second, auto a, auto b, auto c) {
          add_in_place(first, second, Arch::dot_quads(a, b), Arch::dot_quads(a, c));
        });
  } else {
    using words = batch<std::int16_t, Arch>;
    return fastest_rate<sums, words, words>([](sums& first, sums& second, auto a, auto b, auto c) {
      add_in_place(first, second, Arch::dot_pairs(a, b), Arch::dot_pairs(a, c));
    });
  }
}

template <class Arch>
double float_limit() {
  using floats = batch<float, Arch>;
  return fastest_rate<floats, floats, floats>([](floats& first, floats& second, floats a, floats b, floats c) {
    first = float_lanes<Arch>::multiply_add(a, b, first);
    second = float_lanes<Arch>::multiply_add(a, c, second);
  });
}

}  // namespace

double measure_port_limit(operation kind, isa set) {
  return visit_isa(set, [kind]<class Arch>(Arch) {
    if constexpr (vector_architecture<Arch>) {
      return kind == operation::float_product ? float_limit<Arch>() : integer_limit<Arch>();
    } else {
      return 0.0;
    }
  });
}

}  // namespace requant::bench
