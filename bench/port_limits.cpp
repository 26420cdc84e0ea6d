// The speed of the execution ports: a tile of twelve sums, or a copy, whose operands never leave the first-level cache.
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

/// The seconds of the fastest of many calls.
REQUANT_ALWAYS_INLINE double shortest_time(const auto& work) {
  auto shortest = std::chrono::duration<double>::max();
  for (int trial = 0; trial < 200; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    work();
    shortest = std::min<std::chrono::duration<double>>(shortest, std::chrono::steady_clock::now() - start);
  }
  return shortest.count();
}

/// Products a second, at best, of `multiply_add(first sum, second sum, left, first right, second right)`, which adds
/// `terms` to each lane of both sums.
template <class Sum, class Left, class Right>
REQUANT_FLATTEN double fastest_rate(std::size_t terms, const auto& multiply_add) {
  constexpr std::size_t rows = 6;
  constexpr std::size_t steps = 50'000;
  Left left[rows]{};
  Right right[2]{};
  const double seconds = shortest_time([&] {
    Sum sums[rows][2];
    REQUANT_UNROLL(6)
    for (auto& row : sums) {
      row[0] = row[1] = Sum(0);
    }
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
  });
  return static_cast<double>(steps * rows * 2 * Sum::size * terms) / seconds;
}

/// With the widest multiply-add that is exact for any 8-bit operands.
template <class Arch>
double integer_limit() {
  using sums = batch<std::int32_t, Arch>;
  using activations = batch<typename Arch::quad_byte, Arch>;
  using weights = batch<std::int8_t, Arch>;
  using words = batch<std::int16_t, Arch>;
  const auto add_pairs = [](sums& first, sums& second, auto a, auto b, auto c) {
    add_in_place(first, second, Arch::dot_pairs(a, b), Arch::dot_pairs(a, c));
  };
  if constexpr (Arch::multiplies_matrices) {
    return fastest_rate<sums, activations, weights>(8, [](sums& first, sums& second, auto a, auto b, auto c) {
      first = Arch::add_matrix_product(first, a, b);
      second = Arch::add_matrix_product(second, a, c);
    });
  } else if constexpr (Arch::byte_products == byte_product_kind::exact_quads) {
    return fastest_rate<sums, activations, weights>(4, [](sums& first, sums& second, auto a, auto b, auto c) {
      add_in_place(first, second, Arch::dot_quads(a, b), Arch::dot_quads(a, c));
    });
  } else if constexpr (Arch::multiplies_by_element) {
    using element = decltype(Arch::template load_element<std::int16_t>(nullptr));
    return fastest_rate<sums, element, decltype(Arch::for_elements(words()))>(2, add_pairs);
  } else {
    return fastest_rate<sums, words, words>(2, add_pairs);
  }
}

template <class Arch>
double float_limit() {
  using floats = batch<float, Arch>;
  return fastest_rate<floats, floats, floats>(1, [](floats& first, floats& second, floats a, floats b, floats c) {
    first = float_lanes<Arch>::multiply_add(a, b, first);
    second = float_lanes<Arch>::multiply_add(a, c, second);
  });
}

template <class Arch>
REQUANT_FLATTEN double copy_limit() {
  using bytes = batch<std::uint8_t, Arch>;
  constexpr std::size_t passes = 1000;
  alignas(64) std::uint8_t source[cached_elements]{};
  alignas(64) std::uint8_t target[cached_elements];
  const double seconds = shortest_time([&] {
    for (std::size_t pass = 0; pass < passes; ++pass) {
      keep_in_memory(source);
      REQUANT_UNROLL(8)
      for (std::size_t i = 0; i < cached_elements; i += bytes::size) {
        (~bytes::load_unaligned(source + i)).store_unaligned(target + i);  // a plain copy would become a call
      }
      keep_in_memory(target);
    }
  });
  return static_cast<double>(passes * 2 * cached_elements) / seconds;
}

}  // namespace

double measure_port_limit(operation kind, isa set) {
  return visit_isa(set, [kind]<class Arch>(Arch) {
    if constexpr (vector_architecture<Arch>) {
      if (kind == operation::element) return copy_limit<Arch>();
      return kind == operation::float_product ? float_limit<Arch>() : integer_limit<Arch>();
    } else {
      return 0.0;
    }
  });
}

}  // namespace requant::bench
