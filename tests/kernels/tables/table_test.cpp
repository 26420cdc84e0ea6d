#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <vector>

#include <requant/kernels/lookup.hpp>
#include <requant/quant/math.hpp>
#include <requant/quant/scheme.hpp>
#include <requant/quant/table.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

/// A function of `math`, the same from the C library, and its range over [-8, 8].
struct activation {
  const char* name;
  double (*function)(double);
  double (*reference)(double);
  real_range range;
  std::array<double, 3> documented_errors;  ///< at 16 bits, by `table_form`
};

const std::array<activation, 5> activations{{
    {"sigmoid", math::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, {0, 1}, {1.1, 2.4, 129.5}},
    {"tanh", math::tanh, [](double x) { return std::tanh(x); }, {-1, 1}, {2.2, 6.0, 510.7}},
    {"silu", math::silu, [](double x) { return x / (1 + std::exp(-x)); }, {-0.28F, 8}, {1.0, 2.0, 127.3}},
    {"gelu",
     math::gelu,
     [](double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; },
     {-0.17F, 8},
     {1.1, 2.1, 127.0}},
    {"hard_swish",
     math::hard_swish,
     [](double x) { return x * std::fmin(std::fmax(x / 6 + 0.5, 0), 1); },
     {-0.375F, 8},
     {1.0, 2.1, 130.3}},
}};

constexpr double identity(double x) { return x; }
constexpr double square(double x) { return x * x; }

template <quantized_type In, quantized_type Out, class View>
void check_lookup(const View& table, test::random_source& random) {
  for (const std::size_t count : {0, 1, 7, 31, 32, 33, 100, 3000}) {
    const auto x = random.codes<basic_qint<8 * sizeof(storage_t<In>), In::is_signed>>(count);
    std::vector<storage_t<Out>> expected;
    for (const auto code : x) {
      expected.push_back(static_cast<storage_t<Out>>(table(code)));
    }
    test::for_each_arch([&]<class Arch>(Arch) {
      std::vector<storage_t<Out>> y(count);
      kernels::lookup<In, Out, Arch>(x, table, y);
      CHECK(y == expected);
      if constexpr (std::is_same_v<In, Out>) {
        y = x;
        kernels::lookup<In, Out, Arch>(y, table, y);
        CHECK(y == expected);
      }
    });
  }
}

template <quantized_type In, quantized_type Out>
void check_direct_lookup(test::random_source& random) {
  const auto entries = random.codes<Out>(std::size_t{1} << In::bits);
  check_lookup<In, Out>(direct_view<storage_t<Out>>{entries, static_cast<std::int32_t>(In::codes.min)}, random);
}

template <quantized_type In, quantized_type Out>
void check_interpolated_lookup(std::size_t size, table_form form, test::random_source& random) {
  std::vector<std::int16_t> entries(size);
  const auto noise = [&](double) { return random.real(-70000, 70000) / (1 << (16 - Out::bits)); };
  check_lookup<In, Out>(fill_interpolated_table(noise, {{}, In::codes}, {{}, Out::codes}, entries, form), random);
}

}  // namespace

TEST_CASE("the constexpr functions agree with the C library") {
  double worst_exp = 0;
  double worst_erf = 0;
  double worst_tanh = 0;
  for (int i = -7000; i <= 7000; ++i) {
    const double x = i * 0.001003;
    worst_exp = std::max(worst_exp, std::abs(math::exp(x * 100) / std::exp(x * 100) - 1));
    worst_erf = std::max(worst_erf, std::abs(math::erf(x) - std::erf(x)));
    worst_tanh = std::max(worst_tanh, std::abs(math::tanh(x) - std::tanh(x)));
  }
  CHECK(worst_exp < 1e-15);
  CHECK(worst_erf < 1e-14);
  CHECK(worst_tanh < 1e-15);
  static_assert(math::sigmoid(-1000) == 0 && math::sigmoid(1000) == 1 && math::gelu(100) == 100);
}

TEST_CASE("a table can be a compile-time constant") {
  constexpr lookup_table<qint<8>, quint<8>> sigmoid(math::sigmoid, {1.0F / 16}, {1.0F / 256});
  static_assert(sigmoid(-128) == 0 && sigmoid(0) == 128 && sigmoid(16) == 187 && sigmoid(127) == 255);
  static_assert(sigmoid.worst_error(math::sigmoid) <= 0.5);

  constexpr lookup_table<qint<16>, qint<16>> tanh(math::tanh, {1.0F / 8192}, {1.0F / 32768});
  CHECK(tanh(0) == 0);
  CHECK(tanh(8192) == doctest::Approx(24956).epsilon(1e-4));  // 32768 tanh 1
}

TEST_CASE("every 8-bit table equals the rounded double-precision function at every code") {
  constexpr scheme codes{.balance = symmetry::asymmetric};
  for (const activation& f : activations) {
    for (const real_range inputs : {real_range{-8, 8}, real_range{-1.3F, 5.1F}, real_range{-40, 0.7F}}) {
      const affine in = codes.fit(inputs);
      const affine out = codes.fit(f.range);
      const lookup_table<qint<8>, qint<8>> table(f.function, in, out);
      int wrong = 0;
      for (int code = -128; code < 128; ++code) {
        const double exact = std::nearbyint(f.reference(in.dequantize(code)) / out.scale) + out.zero_point;
        wrong += table(static_cast<std::int8_t>(code)) == std::clamp(exact, -128.0, 127.0) ? 0 : 1;
      }
      CHECK_MESSAGE(wrong == 0, std::string(f.name));
    }
  }
}

TEST_CASE("interpolated tables have the worst errors that docs/tables.md gives") {
  constexpr affine in{1.0F / 4096};
  for (const activation& f : activations) {
    INFO(std::string(f.name));
    for (const table_form form : {table_form::centred, table_form::tflite, table_form::compass}) {
      const lookup_table<qint<16>, qint<16>> table(f.function, in, {f.range.max / 32768}, form);
      CHECK(std::abs(table.worst_error(f.reference) - f.documented_errors[static_cast<int>(form)]) < 0.05);
    }
    const affine narrow = scheme{.is_signed = false, .balance = symmetry::asymmetric}.fit(f.range);
    CHECK(lookup_table<qint<16>, quint<8>>(f.function, in, narrow).worst_error(f.reference) < 0.6);
  }
}

TEST_CASE("each form samples and rounds as its owner does") {
  using small_table = lookup_table<quint<4>, qint<16>, 5>;
  const auto entries_of = [](const small_table& table) {
    return std::vector(table.view().entries.begin(), table.view().entries.end());
  };
  // Samples at 0, 4, ..., 16. Every chord of x^2 lies 4 too high at its midpoint.
  const small_table centred(square, {}, {});
  CHECK(entries_of(centred) == std::vector<std::int16_t>{0, 14, 62, 142, 256});
  CHECK(centred(1) == 4);  // 3.5

  // Samples at 0, 3.75, ..., 15 round to 0, 14, 56, 127, 225; the chords err by 7 - 4, 35 - 32, 91 - 88 and 176 - 172.
  const small_table tflite(square, {}, {}, table_form::tflite);
  CHECK(entries_of(tflite) == std::vector<std::int16_t>{-2, 12, 54, 125, 225});
  CHECK(tflite(1) == 2);  // 1.5

  // Samples at 0, 5, 10 and 15.
  const small_table compass(square, {}, {}, table_form::compass);
  CHECK(entries_of(compass) == std::vector<std::int16_t>{0, 25, 100, 225, 225});
  CHECK(compass(3) == 18);  // 18.75

  std::vector<std::int16_t> restricted(5);
  fill_interpolated_table(identity, {{}, {-7, 7}}, {{}, qint<16>::codes}, restricted, table_form::compass);
  CHECK(restricted == std::vector<std::int16_t>{-7, -7, 0, 7, 7});
}

TEST_CASE("tables survive kinks, poles and the end of a domain") {
  const auto relu = [](double x) { return std::max(x, 0.0); };
  CHECK(lookup_table<qint<16>, quint<16>>(relu, {}, {}).worst_error(relu) == 0);

  const lookup_table<qint<8>, qint<8>> log([](double x) { return std::log(x); }, {}, {0.5F, 3});
  CHECK(log(-1) == 3);
  CHECK(log(0) == -128);

  const auto root = [](double x) { return std::sqrt(65535 - x); };
  CHECK(lookup_table<quint<16>, quint<8>>(root, {}, {1, 0})(65535) == 0);
}

TEST_CASE("vector lookups equal the tables' own, whatever the codes") {
  test::random_source random(1);
  check_direct_lookup<qint<8>, qint<8>>(random);
  check_direct_lookup<quint<8>, qint<16>>(random);
  check_direct_lookup<qint<5>, quint<8>>(random);
  check_direct_lookup<qint<12>, quint<8>>(random);
  for (const table_form form : {table_form::centred, table_form::compass}) {
    for (const std::size_t size : {5, 513, 4097}) {
      check_interpolated_lookup<qint<16>, qint<16>>(size, form, random);
      check_interpolated_lookup<quint<16>, quint<8>>(size, form, random);
      check_interpolated_lookup<qint<12>, quint<16>>(size, form, random);
    }
  }
}

}  // namespace requant
