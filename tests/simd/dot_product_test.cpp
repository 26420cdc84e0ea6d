#include <doctest/doctest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include <requant/simd/primitives.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

using detail::batch;

template <class Arch>
concept multiplies_bytes = Arch::byte_products != detail::byte_product_kind::none;

/// Checks `dot(a, b)` as a value and as a term of both forms of `add_in_place`, against sums modulo 2^32.
template <class Left, class Right, class Arch>
void check_dot(const std::vector<Left>& a, const std::vector<Right>& b, std::int32_t start, const auto& dot) {
  using sums = batch<std::int32_t, Arch>;
  const auto product = dot(batch<Left, Arch>::load_unaligned(a.data()), batch<Right, Arch>::load_unaligned(b.data()));
  const auto check_sums = [&](const sums& found, std::int64_t initial) {
    std::array<std::int32_t, sums::size> lanes{};
    found.store_unaligned(lanes.data());
    constexpr std::size_t terms = sizeof(std::int32_t) / sizeof(Left);
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      std::int64_t expected = initial;
      for (std::size_t i = lane * terms; i < (lane + 1) * terms; ++i) {
        expected += std::int64_t{a[i]} * b[i];
      }
      CHECK(lanes[lane] == static_cast<std::int32_t>(expected));
    }
  };
  sums alone(start);
  sums first(start);
  sums second(-1);
  detail::add_in_place(alone, product);
  detail::add_in_place(first, second, product, product);
  check_sums(product, 0);
  check_sums(alone, start);
  check_sums(first, start);
  check_sums(second, -1);
}

/// Every pair of extremes, and then random operands.
template <class Left, class Right, class Arch>
void sweep_dot(const auto& dot) {
  constexpr std::size_t count = batch<storage_t<Left>, Arch>::size;
  const auto check = [&](const auto& a, const auto& b, std::int32_t start) {
    check_dot<storage_t<Left>, storage_t<Right>, Arch>(a, b, start, dot);
  };
  for (const std::int64_t a : {Left::codes.min, Left::codes.max}) {
    for (const std::int64_t b : {Right::codes.min, Right::codes.max}) {
      check(std::vector(count, saturate<Left>(a)), std::vector(count, saturate<Right>(b)), INT32_MAX);
    }
  }
  test::random_source random(count);
  for (int round = 0; round < 100; ++round) {
    check(random.codes<Left>(count), random.codes<Right>(count), static_cast<std::int32_t>(random.next()));
  }
}

TEST_CASE("dot products of int16 pairs wrap and never saturate" * doctest::skip(!vector_architecture<best_arch>)) {
  test::for_each_arch([]<class Arch>(Arch) {
    if constexpr (vector_architecture<Arch>) {
      using namespace detail;
      sweep_dot<qint<16>, qint<16>, Arch>([](auto a, auto b) { return Arch::dot_pairs(a, b); });
    }
  });
}

TEST_CASE("dot products of byte quads are exact over the range that an architecture promises" *
          doctest::skip(!multiplies_bytes<best_arch>)) {
  test::for_each_arch([]<class Arch>(Arch) {
    using namespace detail;
    if constexpr (multiplies_bytes<Arch>) {
      using activation = std::conditional_t<std::is_signed_v<typename Arch::quad_byte>, qint<8>, quint<8>>;
      using weight = qint<Arch::byte_products == byte_product_kind::exact_quads ? 8 : 7>;
      sweep_dot<activation, weight, Arch>([](auto a, auto b) { return Arch::dot_quads(a, b); });
    }
  });
}

}  // namespace
}  // namespace requant
