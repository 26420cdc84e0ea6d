// Sums and products of 16-bit codes that lie as far from their zero points as codes can.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/kernels/add.hpp>
#include <requant/kernels/multiply.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant::wide_codes_tests {
namespace {

using unsigned_codes = std::vector<std::uint16_t>;
using signed_codes = std::vector<std::int16_t>;

}  // namespace

TEST_CASE("a product of 33 bits is rounded once, with ties up") {
  test::random_source random(1);
  for (int shift = 1; shift <= 34; ++shift) {
    CAPTURE(shift);
    const std::int32_t b_zero = shift % 2 == 0 ? 65535 : 0;
    const multiplication how({{1, 0}, quint<16>::codes}, {{3, b_zero}, quint<16>::codes},
                             {{std::ldexp(1.0F, shift), -5}, qint<16>::codes});
    REQUIRE_FALSE(how.parameters.fits_int32);
    unsigned_codes a = random.codes<quint<16>>(1101);
    unsigned_codes b = random.codes<quint<16>>(a.size());
    signed_codes expected;
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (i % 3 == 0) a[i] &= 0xF000;  // these often give ties
      if (i % 3 == 0) b[i] = static_cast<std::uint16_t>((b[i] & 0xFC00) ^ b_zero);
      if (i % 3 == 1) a[i] %= 8;
      const std::int64_t product = std::int64_t{3} * a[i] * (b[i] - b_zero);
      expected.push_back(saturate<qint<16>>(((product + (std::int64_t{1} << (shift - 1))) >> shift) - 5));
    }
    test::for_each_arch([&]<class Arch>(Arch) {
      signed_codes y(a.size());
      kernels::multiply<quint<16>, quint<16>, qint<16>, Arch>(a, b, how, y);
      CHECK(y == expected);
    });
  }
}

TEST_CASE("a sum of 16-bit codes rounds its ties up, and saturates") {
  const addition how({{0.5F, 100}, qint<16>::codes}, {{2, 0}, qint<16>::codes}, {{1, 7}, qint<16>::codes});
  constexpr auto halves = std::to_array<std::int16_t>({101, 99, 97, 32767, -32768});
  constexpr auto doubles = std::to_array<std::int16_t>({1, 0, -10, 32767, -16000});
  constexpr auto sums = std::to_array<std::int16_t>({10, 7, -14, 32767, -32768});  // 2.5, -0.5 and -21.5, plus 7
  signed_codes a;
  signed_codes b;
  signed_codes expected;
  for (std::size_t i = 0; i < 75; ++i) {
    a.push_back(halves[i % 5]);
    b.push_back(doubles[i % 5]);
    expected.push_back(sums[i % 5]);
  }
  test::for_each_arch([&]<class Arch>(Arch) {
    signed_codes y(a.size());
    kernels::add<qint<16>, qint<16>, qint<16>, Arch>(a, b, how, y);
    CHECK(y == expected);
  });
}

TEST_CASE("a difference of 16-bit codes rounds its ties up") {
  const auto how =
      addition::difference({{2, 0}, qint<16>::codes}, {{0.5F, 100}, qint<16>::codes}, {{1, 7}, qint<16>::codes});
  constexpr auto doubles = std::to_array<std::int16_t>({1, 0, -10});
  constexpr auto halves = std::to_array<std::int16_t>({101, 99, 103});
  constexpr auto differences = std::to_array<std::int16_t>({9, 8, -14});  // 1.5, 0.5 and -21.5, plus 7
  signed_codes a;
  signed_codes b;
  signed_codes expected;
  for (std::size_t i = 0; i < 75; ++i) {
    a.push_back(doubles[i % 3]);
    b.push_back(halves[i % 3]);
    expected.push_back(differences[i % 3]);
  }
  test::for_each_arch([&]<class Arch>(Arch) {
    signed_codes y(a.size());
    kernels::add<qint<16>, qint<16>, qint<16>, Arch>(a, b, how, y);
    CHECK(y == expected);
  });
}

TEST_CASE("sums and differences of 16-bit codes are alike on every architecture, however unlike their scales are") {
  test::random_source random(2);
  const auto random_encoding = [&](code_range codes) {
    const std::array zero_points{codes.min, codes.max, std::int64_t{0}};
    const auto zero_point = static_cast<std::int32_t>(zero_points[random.next() % 3]);
    return encoding{{static_cast<float>(std::exp2(random.real(-12, 12))), zero_point}, codes};
  };
  const auto sweep = [&]<class Q>(Q) {
    for (int trial = 0; trial < 800; ++trial) {
      CAPTURE(trial);
      const std::array of{random_encoding(Q::codes), random_encoding(Q::codes), random_encoding(Q::codes)};
      const addition how = trial % 2 == 0 ? addition(of[0], of[1], of[2]) : addition::difference(of[0], of[1], of[2]);
      const auto a = random.codes<Q>(83);
      const auto b = random.codes<Q>(83);
      const auto sums = [&]<class Arch>(Arch) {
        std::vector<storage_t<Q>> y(a.size());
        kernels::add<Q, Q, Q, Arch>(a, b, how, y);
        return y;
      };
      test::for_each_arch([&](auto arch) { CHECK(sums(arch) == sums(scalar{})); });
    }
  };
  sweep(qint<16>{});
  sweep(quint<16>{});
}

}  // namespace requant::wide_codes_tests
