// The table of calibrators.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <requant/quantize/calibrate/calibrator.hpp>
#include <requant/quantize/calibrate/clipping_rules.hpp>
#include <requant/quantize/calibrate/divergence.hpp>
#include <requant/quantize/calibrate/method_parameters.hpp>
#include <requant/quantize/calibrate/squared_error.hpp>

namespace requant::detail {

struct calibration_method {
  std::vector<std::string_view> names;  ///< the first is its own
  calibrator_needs needs;
  std::vector<method_parameter> parameters;
  real_range (*choose)(const distribution& numbers, const scheme& codes, std::span<const double> parameters);
};

/// The weight of the positive side is the first of `weights` if that side reaches further, else the second if the
/// deviation exceeds the fourth, else the third. A first above 1 asks for the weight with the least squared error.
REQUANT_LAZY real_range weighted_scale_range(const distribution& numbers, const scheme& codes,
                                             std::span<const double> weights) {
  const real_range extrema = numbers.extrema;
  if (weights[0] <= 1) {
    if (extrema.max > -extrema.min) return blended_range(extrema, weights[0]);
    return blended_range(extrema, bin_moments(numbers.bins()).deviation > weights[3] ? weights[1] : weights[2]);
  }
  const error_model errors(numbers.bins());
  range_search search(extrema, [&](real_range range) {
    return errors.rounding(codes.fit(range).scale) + errors.clipping(range.min, range.max);
  });
  for (int percent = 0; percent <= 100; ++percent) {
    search.consider(blended_range(extrema, percent / 100.0));
  }
  return search.best;
}

REQUANT_LAZY std::vector<calibration_method> calibration_methods() {
  using enum calibrator_needs;
  using numbers = const distribution&;
  using codes = const scheme&;
  using given = std::span<const double>;
  const method_parameter ratio{"ratio", 1, 0.001, 1000};
  return {
      {{"headroom"}, nothing, {}, [](numbers x, codes, given) { return x.usual; }},
      {{"extrema", "minmax", "min-max"}, nothing, {}, [](numbers x, codes, given) { return x.extrema; }},
      {{"scaled-extrema"},
       nothing,
       {ratio},
       [](numbers x, codes, given p) { return narrowed(p[0] * x.extrema.min, p[0] * x.extrema.max); }},
      {{"mean", "running-mean"},
       sample_order,
       {{"momentum", 0.9, 0, 1}, whole_parameter("batch size", 1, 1)},
       [](numbers x, codes, given p) { return running_mean_range(x, p[0], static_cast<std::uint64_t>(p[1])); }},
      {{"std"},
       histogram,
       {{"deviations", 3, 0.001, 1000}},
       [](numbers x, codes, given p) { return deviations_range(x, p[0]); }},
      {{"percentile"},
       histogram,
       {{"percentage", 99.99, 51, 100}},
       [](numbers x, codes, given p) { return percentile_range(x, p[0]); }},
      {{"kld", "kl", "entropy"},
       histogram,
       {whole_parameter("shortlist", 10, 1, 16384), whole_parameter("bins", 2048, 16, 16384)},
       [](numbers x, codes to, given p) {
         return least_divergence_range(x, to, static_cast<std::size_t>(p[0]), static_cast<std::size_t>(p[1]));
       }},
      {{"aciq-gauss"},
       histogram,
       {ratio},
       [](numbers x, codes to, given p) { return aciq_range(x, to, bell_curve::gauss, p[0]); }},
      {{"aciq-laplace", "aciq"},
       histogram,
       {ratio},
       [](numbers x, codes to, given p) { return aciq_range(x, to, bell_curve::laplace, p[0]); }},
      {{"weighted-scale", "weighted-scale-param"},
       histogram,
       {{"first weight", 0.685, 0, 1000},
        {"second weight", 0.875, 0, 1},
        {"third weight", 0.7175, 0, 1},
        {"deviation", 0.01965, 0, 1e30}},
       weighted_scale_range<>},
      {{"given", "in-ir"}, given_ranges, {}, [](numbers x, codes, given) { return x.given.value_or(x.usual); }},
      {{"mse"},
       histogram,
       {{"clipping", 2, 0.001, 1e6}, {"gain", 4, 0, 1e6}, {"offset", 0.1, 0, 1e6}},
       [](numbers x, codes to, given p) { return least_error_range(x, to, {p[0], p[1], p[2]}); }},
  };
}

}  // namespace requant::detail
