#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include <requant/quantize/calibrate/method_table.hpp>
#include <requant/quantize/calibrate/methods.hpp>

#include "support/random.hpp"

namespace requant::test::calibrate_tests {
namespace {

using doctest::Approx;
using numbers_list = std::vector<float>;

constexpr scheme asymmetric8{.balance = symmetry::asymmetric};
constexpr scheme symmetric4{.bits = 4};

real_range range_of_activation(std::string_view method, const std::vector<numbers_list>& samples,
                               const scheme& codes = asymmetric8) {
  detail::value_statistics seen{.is_real = true};
  for (const numbers_list& sample : samples) {
    const detail::float_summary extent = detail::summarise(sample);
    seen.add(extent);
    seen.spread.add(sample, extent.peak());
    seen.add_recent({seen.samples++, extent});
  }
  const distribution numbers{"x", seen.extrema(), detail::with_headroom(seen, codes.bits), {}, {}, &seen};
  return detail::chosen_range(calibrator_called(method), numbers, codes);
}

real_range range_of_weights(std::string_view method, const numbers_list& weights, const scheme& codes) {
  const auto [low, high] = std::ranges::minmax(weights);
  return detail::chosen_range(calibrator_called(method), {"w", {low, high}, {low, high}, {}, weights}, codes);
}

/// `count` numbers at evenly spaced probabilities.
template <class Quantile>
numbers_list spaced(std::size_t count, Quantile quantile) {
  numbers_list numbers;
  for (std::size_t i = 0; i < count; ++i) {
    numbers.push_back(static_cast<float>(quantile((static_cast<double>(i) + 0.5) / static_cast<double>(count))));
  }
  return numbers;
}

numbers_list even(std::size_t count, double low, double high) {
  return spaced(count, [&](double p) { return low + p * (high - low); });
}

numbers_list normal(std::size_t count, std::uint64_t seed = 1) {
  random_source random(seed);
  return spaced(count, [&](double) {
    const double radius = std::sqrt(-2 * std::log(1 - random.real(0, 1)));
    return radius * std::cos(random.real(0, 2 * std::numbers::pi));
  });
}

Approx near(double expected, double share = 0.005) { return Approx(expected).epsilon(share).scale(0); }

}  // namespace

TEST_CASE("a histogram's bins hold their numbers, and leave out those that are not finite") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  detail::log_histogram spread;
  spread.add(numbers_list{1, 1.005F, -3, 0, 1e-6F, infinity, -infinity, std::nanf("")}, 3);
  const std::vector<histogram_bin> bins = spread.bins();
  REQUIRE(bins.size() == 3);
  CHECK((bins[0].low == -3 - 1.0F / 64 && bins[0].high == -3 && bins[0].count == 1));
  CHECK((bins[1].low == 0 && bins[1].high == 0 && bins[1].count == 2));  // 1e-6 is over 16 octaves below 3
  CHECK((bins[2].low == 1 && bins[2].high == 1 + 1.0F / 128 && bins[2].count == 2));
}

TEST_CASE("histograms are the same however their numbers are ordered and grouped") {
  random_source random(7);
  std::vector<numbers_list> groups{{0, 0}};
  numbers_list all = groups[0];
  for (const double size : {1e-40, 1e-3, 1.0, 40.0, 0.3}) {
    std::ranges::copy(groups.emplace_back(random.reals(300, -size, size)), std::back_inserter(all));
  }
  const auto histogram_of = [](const numbers_list& numbers) {
    detail::log_histogram spread;
    spread.add(numbers, detail::summarise(numbers).peak());
    return spread;
  };
  detail::log_histogram forwards;
  detail::log_histogram backwards;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    forwards.add(groups[i], detail::summarise(groups[i]).peak());
    backwards.merge(histogram_of(groups[groups.size() - 1 - i]));
  }
  CHECK(forwards.counts == histogram_of(all).counts);
  CHECK(backwards.counts == histogram_of(all).counts);
}

TEST_CASE("extrema leave out the headroom, and can be scaled") {
  const std::vector<numbers_list> samples{{-1, 2}, {-2, 4}};
  CHECK(range_of_activation("headroom", samples).max > 4);
  CHECK(range_of_activation("extrema", samples) == real_range{-2, 4});
  CHECK(range_of_activation("scaled-extrema:0.75", samples) == real_range{-1.5F, 3});
  CHECK(range_of_weights("scaled-extrema:0.5", {-2, 1}, symmetric4) == real_range{-1, 0.5F});
}

TEST_CASE("the running mean follows the batches in order") {
  const std::vector<numbers_list> samples{{-4, 10}, {0, 20}, {-2, 40}};
  CHECK(range_of_activation("mean:0.5", samples) == real_range{-2, 27.5F});  // 10, 15, 27.5
  CHECK(range_of_activation("mean:0.5,2", samples) == real_range{-3, 30});   // 20, 30
  CHECK(range_of_activation("mean", samples).max == near(13.9));             // 10, 11, 13.9
}

TEST_CASE("deviations are taken about the mean, and stay within the extrema") {
  const numbers_list numbers = even(4000, 0, 2);
  for (const real_range range : {range_of_activation("std:1", {numbers}), range_of_weights("1std", numbers, {})}) {
    CHECK(range.min == near(1 - std::numbers::inv_sqrt3));
    CHECK(range.max == near(1 + std::numbers::inv_sqrt3));
  }
  CHECK(range_of_activation("std", {numbers}).max == numbers.back());
}

TEST_CASE("a percentile leaves out that share of the numbers at each end") {
  numbers_list numbers = even(10000, -100, 900);
  numbers.back() = 5000;
  for (const real_range range :
       {range_of_activation("percentile:99", {numbers}), range_of_weights("percentile:99", numbers, {})}) {
    CHECK(range.min == near(-90, 0.002));
    CHECK(range.max == near(890, 0.002));
  }
  CHECK(range_of_activation("percentile:100", {numbers}).max == 5000);
}

TEST_CASE("the divergence of eight bins in two levels") {
  // P = 1 0 2 3 5 3 1 7 and Q = 2 0 2 2 4 4 4 4, over 22.
  const detail::divergence_meter divergence(std::vector<double>{1, 0, 2, 3, 5, 3, 1, 7});
  CHECK(divergence(8, 2) == near(0.150315, 1e-5));
  // P = 1 0 2 19 over 22, and Q = 1 0 2.5 2.5 over 6.
  CHECK(divergence(4, 2) == near((std::log(6 / 22.0) + 2 * std::log(12 / 55.0) + 19 * std::log(114 / 55.0)) / 22));
}

TEST_CASE("the least divergence drops outliers, and keeps an even spread whole") {
  numbers_list numbers = normal(50000);
  numbers[0] = 30;
  const real_range range = range_of_activation("kld", {numbers}, {});
  CHECK(range.max > 2.5);
  CHECK(range.max < 6);
  CHECK(range_of_weights("kld", numbers, symmetric4).max < 6);
  CHECK(range_of_activation("kld", {even(50000, -1, 1)}, {}).max > 0.99);
}

TEST_CASE("ACIQ clips where its paper does") {
  using enum detail::bell_curve;
  CHECK(detail::aciq_factor(laplace, 2) == near(2.83));
  CHECK(detail::aciq_factor(laplace, 8) == near(9.89));
  CHECK(detail::aciq_factor(gauss, 8) == near(3.92));
  const numbers_list peaked = spaced(20000, [](double p) { return p < 0.5 ? std::log(2 * p) : -std::log(2 - 2 * p); });
  CHECK(range_of_activation("aciq-laplace", {peaked}, symmetric4).max == near(5.03));
  CHECK(range_of_weights("aciq-laplace:0.5", peaked, symmetric4).min == near(-5.03 / 2));
  CHECK(range_of_activation("aciq-gauss", {normal(50000)}, symmetric4).max == near(2.55, 0.02));
}

TEST_CASE("a weighted scale blends the scales of the two sides") {
  CHECK(range_of_activation("weighted-scale:0.5", {{-1, 4}}).max == near(1.6));  // 1 / (0.5 / 4 + 0.5 / 1)
  CHECK(range_of_weights("weighted-scale:0,0.5,0.25,1", {-4, 1}, {}).min == near(-1.6));
  CHECK(range_of_weights("weighted-scale:0,0.5,0.25,9", {-4, 1}, {}).min == near(-1 / (0.25 + 0.75 / 4)));
  numbers_list numbers = even(50000, -1, 1);
  numbers[0] = 8;
  CHECK(range_of_activation("weighted-scale:2", {numbers}, symmetric4).max < 1.2);
}

TEST_CASE("the least squared error of normal numbers is at the step of Max's best uniform quantizer") {
  constexpr double step = 0.3534;  // for 15 levels
  std::vector<numbers_list> samples;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    samples.push_back(normal(200, seed));
  }
  CHECK(range_of_activation("mse:1", samples, symmetric4).max == near(7 * step, 0.03));
  CHECK(range_of_weights("mse:1,0,0", normal(40000), symmetric4).max == near(7 * step, 0.03));
  CHECK(range_of_activation("mse:8", samples, symmetric4).max > 1.15 * 7 * step);
  CHECK(range_of_activation("mse", samples, {.bits = 16}) == range_of_activation("headroom", samples, {.bits = 16}));
}

TEST_CASE("the least squared error of weights can keep their gain") {
  const numbers_list weights = normal(5000);
  const auto gain_with = [&](std::string_view method) {
    const affine map = symmetric4.fit(range_of_weights(method, weights, symmetric4));
    double along = 0;
    double energy = 0;
    for (const double weight : weights) {
      along += weight * map.dequantize(map.quantize(weight, symmetric4.codes()));
      energy += weight * weight;
    }
    return along / energy;
  };
  CHECK(gain_with("mse:1,0,0") < 0.993);
  CHECK(gain_with("mse:1,1000,0") == near(1, 0.002));
}

TEST_CASE("every method gives constant, tiny and huge tensors a sound range") {
  for (const detail::calibration_method& method : detail::calibration_methods()) {
    for (const numbers_list& numbers : std::vector<numbers_list>{{0, 0}, {2, 2}, {-2}, {1e-42F, 0}, {-3e38F, 3e38F}}) {
      INFO(std::string(method.names[0]), " ", numbers[0]);
      const std::string_view name = method.names[0];
      for (const real_range range : {range_of_activation(name, {numbers}), range_of_weights(name, numbers, {})}) {
        CHECK(std::max(-range.min, range.max) >= std::abs(numbers[0]) / 2);
      }
    }
  }
}

TEST_CASE("methods are named in any letter case, with their numbers written in any usual way") {
  const std::vector<numbers_list> samples{normal(1000)};
  for (const char* spelling : {"STD:1.5", "1.5Std", "std(1.5)", "std[1.5]", " std = 1.5 "}) {
    CHECK(range_of_activation(spelling, samples) == range_of_activation("std:1.5", samples));
  }
  CHECK(range_of_activation("0.5ACIQ_Gauss", samples) == range_of_activation("aciq-gauss:0.5", samples));
  using doctest::Contains;
  CHECK_THROWS_WITH(calibrator_called("median"), Contains("no such method, only [headroom, extrema"));
  CHECK_THROWS_WITH(calibrator_called("percentile:0.999"), Contains("must be a number from 51 to 100"));
  CHECK_THROWS_WITH(calibrator_called("std:nan"), Contains("must be a number"));
  CHECK_THROWS_WITH(calibrator_called("mean:0.9,1.5"), Contains("whole number"));
  CHECK_THROWS_WITH(calibrator_called("extrema:2"), Contains("takes no numbers"));
  CHECK_THROWS_WITH(calibrator_called("std:3x"), Contains("expected a comma"));
  CHECK_THROWS_WITH(calibrator_called(""), Contains("no such method"));
}

}  // namespace requant::test::calibrate_tests
