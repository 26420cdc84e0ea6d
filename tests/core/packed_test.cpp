#include <doctest/doctest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/core/packed.hpp>

#include "support/random.hpp"

namespace requant::core_tests {
namespace {

template <class Q>
std::vector<std::byte> packed_from(const std::vector<storage_t<Q>>& codes) {
  std::vector<std::byte> bytes(packed_size<Q>(codes.size()), std::byte{0xFF});
  pack<Q>(codes, bytes);
  return bytes;
}

TEST_CASE("the first code goes in the low bits, in two's complement") {
  CHECK(packed_from<qint<4>>({1, -2, -8}) == std::vector{std::byte{0xE1}, std::byte{0x08}});
  CHECK(packed_from<quint<3>>({5, 0, 7}) == std::vector{std::byte{0b11'000'101}, std::byte{1}});
  static constexpr std::array bytes{std::byte{0xE1}, std::byte{0x08}};
  static_assert(packed_code<qint<4>>(bytes, 1) == -2 && packed_code<quint<4>>(bytes, 1) == 14);
}

TEST_CASE_TEMPLATE("unpacking undoes packing", Q, qint<2>, quint<3>, qint<4>, qint<6>, quint<7>, qint<13>, quint<16>) {
  test::random_source random(Q::bits);
  for (std::size_t count = 0; count < 20; ++count) {
    const auto codes = random.codes<Q>(count);
    std::vector<storage_t<Q>> unpacked(count);
    unpack<Q>(packed_from<Q>(codes), unpacked);
    CHECK(unpacked == codes);
  }
}

}  // namespace
}  // namespace requant::core_tests
