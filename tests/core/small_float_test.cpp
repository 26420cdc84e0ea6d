#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/core/small_float.hpp>

namespace requant::core_tests {
namespace {

/// The line that `record_small_floats.py` writes for a format.
template <class Format>
std::string digests(const std::string& name) {
  std::vector<typename Format::storage> encoded;
  for (std::uint32_t high = 0; high < 1U << 16; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0x1000U, 0x1001U, 0x3000U, 0x8000U, 0x8001U, 0xFFFFU}) {
      const auto number = std::bit_cast<float>(high << 16 | low);
      if (!std::isnan(number)) encoded.push_back(Format(number).to_bits());
    }
  }
  std::vector<float> decoded;
  for (std::uint32_t bits = 0; bits < 1U << Format::bits; ++bits) {
    const auto number = static_cast<float>(Format::from_bits(static_cast<typename Format::storage>(bits)));
    if (!std::isnan(number)) decoded.push_back(number);
  }
  const auto digest = [](const auto& values) {
    return std::to_string(detail::crc32_of(std::as_bytes(std::span(values))));
  };
  return name + " " + digest(encoded) + " " + digest(decoded);
}

TEST_CASE("small floats encode and decode as ml_dtypes does") {
  std::ifstream file("tests/core/small_floats.txt");
  const auto recorded = [&] {
    std::string line;
    std::getline(file, line);
    return line;
  };
  CHECK(digests<float16>("float16") == recorded());
  CHECK(digests<bfloat16>("bfloat16") == recorded());
  CHECK(digests<float8_e5m2>("float8_e5m2") == recorded());
  CHECK(digests<float8_e4m3>("float8_e4m3") == recorded());
  CHECK(digests<float4_e2m1>("float4_e2m1") == recorded());
}

TEST_CASE("NaN survives in the formats that have one") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(std::isnan(static_cast<float>(float16(nan))));
  CHECK(std::isnan(static_cast<float>(float8_e4m3(nan))));
  CHECK(static_cast<float>(float4_e2m1(nan)) == 0);
}

TEST_CASE("a double is rounded once, not by way of float") {
  CHECK(static_cast<float>(float16(1 + 0x1p-11 + 0x1p-40)) == 1 + 0x1p-10F);
}

}  // namespace
}  // namespace requant::core_tests
