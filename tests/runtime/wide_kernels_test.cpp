// The vector loops on wide numbers against double precision, on each instruction set that the library has.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <requant/kernels/table/wide.hpp>
#include <requant/runtime/isas.hpp>

#include "support/random.hpp"

namespace requant::test::wide_kernel_tests {
namespace {

using detail::wide_kernels;
using numbers = std::vector<wide_real>;

/// The scalar set's result, once every other set is known to give the same bits.
auto on_every_set(const auto& compute) {
  auto expected = compute(detail::kernels_for<wide_kernels>(isa::scalar));
  for (const isa set : available_isas()) {
    INFO("isa: ", std::string(to_string(set)));
    CHECK(compute(detail::kernels_for<wide_kernels>(set)) == expected);
  }
  return expected;
}

numbers paired(detail::wide_pair_kernel wide_kernels::* operation, const numbers& a, const numbers& b) {
  return on_every_set([&](const wide_kernels& section) {
    numbers y(a.size());
    (section.*operation)(a.data(), b.data(), y.data(), y.size());
    return y;
  });
}

std::vector<std::int16_t> quantized(const numbers& x, wide_real steps_in_one, std::int32_t zero_point) {
  return on_every_set([&](const wide_kernels& section) {
    std::vector<std::int16_t> y(x.size());
    section.quantize(x.data(), steps_in_one, {zero_point, qint<16>::codes}, detail::target_of(std::span(y)), y.size());
    return y;
  });
}

numbers normalised(const normalisation_shape& row, const numbers& x, const numbers& scale, const numbers& bias) {
  return on_every_set([&](const wide_kernels& section) {
    numbers y(x.size());
    section.normalise_row(row, x.data(), scale.data(), bias.empty() ? nullptr : bias.data(), y.data());
    return y;
  });
}

/// Of either sign, within `octaves` of 1. One in ten is zero.
numbers random_numbers(random_source& random, std::size_t count, double octaves) {
  numbers x(count);
  for (wide_real& number : x) {
    const double magnitude = std::exp2(random.real(-octaves, octaves));
    if (random.next() % 10 != 0) number = random.next() % 2 == 0 ? magnitude : -magnitude;
  }
  return x;
}

/// Repeated, so that each also meets a vector loop.
template <class T>
std::vector<T> tiled(const std::vector<T>& few) {
  std::vector<T> many(67 * few.size());
  std::ranges::generate(many, [&, next = std::size_t{0}]() mutable { return few[next++ % few.size()]; });
  return many;
}

double real(wide_real number) { return static_cast<double>(number); }
wide_real two_to(int exponent) { return wide_real::scaled(1, exponent); }

std::vector<double> normalised_by_definition(const normalisation_shape& row, const numbers& x) {
  std::vector<double> y(x.size());
  std::ranges::transform(x, y.begin(), real);
  const auto length = static_cast<double>(y.size());
  const double mean = row.subtracts_mean ? std::accumulate(y.begin(), y.end(), 0.0) / length : 0;
  std::ranges::transform(y, y.begin(), [&](double number) { return number - mean; });
  const double deviation = std::sqrt(std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / length + row.epsilon);
  std::ranges::transform(y, y.begin(), [&](double number) { return number / deviation; });
  return y;
}

}  // namespace

TEST_CASE("wide sums, differences and products are good to 27 bits at any magnitude") {
  random_source random(1);
  for (const double octaves : {1, 20, 400}) {
    CAPTURE(octaves);
    const numbers a = random_numbers(random, 3001, octaves);
    const numbers b = random_numbers(random, a.size(), octaves);
    const numbers sums = paired(&wide_kernels::add, a, b);
    const numbers differences = paired(&wide_kernels::subtract, a, b);
    const numbers products = paired(&wide_kernels::multiply, a, b);
    int wrong = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
      const double p = real(a[i]);
      const double q = real(b[i]);
      const double slack = 0x1p-27 * std::max(std::abs(p), std::abs(q));
      if (std::abs(real(sums[i]) - (p + q)) > slack) ++wrong;
      if (std::abs(real(differences[i]) - (p - q)) > slack) ++wrong;
      if (std::abs(real(products[i]) - p * q) > 0x1p-27 * std::abs(p * q)) ++wrong;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("wide arithmetic on small integers is exact") {
  random_source random(2);
  numbers a;
  numbers b;
  numbers sums;
  numbers differences;
  numbers products;
  for (int i = 0; i < 2001; ++i) {
    const std::int64_t reach = i % 2 == 0 ? 4 : 16384;
    const std::int64_t p = random.integer(-reach, reach);
    const std::int64_t q = random.integer(-reach, reach);
    a.emplace_back(p);
    b.emplace_back(q);
    sums.emplace_back(p + q);
    differences.emplace_back(p - q);
    products.emplace_back(p * q);
  }
  CHECK(paired(&wide_kernels::add, a, b) == sums);
  CHECK(paired(&wide_kernels::subtract, a, b) == differences);
  CHECK(paired(&wide_kernels::multiply, a, b) == products);
}

TEST_CASE("wide results saturate at the greatest number, and vanish below the least") {
  const wide_real most = wide_real::greatest();
  const wide_real huge = two_to(3000);
  const wide_real tiny = two_to(-3000);
  CHECK(paired(&wide_kernels::multiply, tiled<wide_real>({huge, huge, tiny, -tiny, huge, most, most, most}),
               tiled<wide_real>({huge, -huge, tiny, tiny, -tiny, 0, 1.5, -most})) ==
        tiled<wide_real>({most, -most, 0, 0, -1, 0, most, -most}));
  CHECK(paired(&wide_kernels::add, tiled<wide_real>({most, -most, most, -most, huge, 0, tiny}),
               tiled<wide_real>({most, -most, -most, 5, tiny, -tiny, tiny})) ==
        tiled<wide_real>({most, -most, 0, -most, huge, -tiny, two_to(-2999)}));
}

TEST_CASE("wide numbers become codes with ties to even, and saturate") {
  const wide_real most = wide_real::greatest();
  const numbers x{0, 0.25, 0.75, -0.25, -0.75, 0.3, -1000.1, 16378.5, 2e4, -2e4, 1e30, -most, two_to(-3000)};
  const std::vector<std::int16_t> codes{10, 10, 12, 10, 8, 11, -1990, 32767, 32767, -32768, 32767, -32768, 10};
  CHECK(quantized(tiled(x), 2, 10) == tiled(codes));
}

TEST_CASE("codes become wide numbers, and those the same codes again") {
  random_source random(3);
  const std::vector<std::int16_t> codes = random.codes<qint<16>>(1101);
  for (const double scale : {1e-30, 0.37, 1.0, 5e20}) {
    CAPTURE(scale);
    const numbers x = on_every_set([&](const wide_kernels& section) {
      numbers y(codes.size());
      section.dequantize(detail::source_of(std::span(codes)), 32767, scale, y.data(), y.size());
      return y;
    });
    CHECK(std::ranges::equal(x, codes, [&](wide_real number, std::int16_t code) {
      const double expected = (code - 32767) * scale;
      return std::abs(real(number) - expected) <= 0x1p-27 * std::abs(expected);
    }));
    CHECK(quantized(x, 1 / scale, 32767) == codes);
  }
}

TEST_CASE("a wide row is normalised as its definition says, even with one huge number in it") {
  random_source random(4);
  for (int round = 0; round < 48; ++round) {
    CAPTURE(round);
    const normalisation_shape row{.channels = static_cast<std::size_t>(random.integer(3, 300)),
                                  .subtracts_mean = round % 2 == 0};
    numbers x = random_numbers(random, row.channels, round % 8 < 4 ? 2 : 100);
    if (round % 3 == 0) x[1] = -3e4;
    const numbers scale = random_numbers(random, row.channels, 1);
    const numbers bias = random_numbers(random, round % 4 < 2 ? row.channels : 0, 1);
    const numbers y = normalised(row, x, scale, bias);
    const std::vector<double> plain = normalised_by_definition(row, x);
    double worst = 0;
    for (std::size_t i = 0; i < y.size(); ++i) {
      const double expected = plain[i] * real(scale[i]) + (bias.empty() ? 0 : real(bias[i]));
      worst = std::max(worst, std::abs(real(y[i]) - expected));
    }
    CHECK(worst < 1e-6);
  }
}

TEST_CASE("a wide row of equal numbers is normalised to its bias") {
  const numbers bias(21, -1.5);
  for (const wide_real number : {wide_real{}, wide_real{-7.3}, two_to(3000)}) {
    CHECK(normalised({.channels = 21}, numbers(21, number), numbers(21, 2), bias) == bias);
  }
}

}  // namespace requant::test::wide_kernel_tests
