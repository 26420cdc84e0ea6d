// Metrics that compare outputs with what they should be, element by element.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

/// Joins all outputs of all samples.
REQUANT_LAZY class likeness final : public metric {
 public:
  enum class measure : std::uint8_t { sqnr, psnr, cosine, rmse, max_error };

  /// `peak` is the largest value that PSNR's signal can take.
  explicit likeness(measure kind, double peak = 1) noexcept : kind_(kind), peak_(peak) {}

  bool lower_is_better() const override { return kind_ == measure::rmse || kind_ == measure::max_error; }

  void add(const scored_sample& sample) override {
    const std::span<const tensor> wanted = expected_of(sample);
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      const std::vector<double> actual = to_vector<double>(sample.outputs[index]);
      const std::vector<double> expected = to_vector<double>(wanted[index]);
      for (std::size_t i = 0; i < actual.size(); ++i) {
        const double difference = expected[i] - actual[i];
        signal_ += expected[i] * expected[i];
        energy_ += actual[i] * actual[i];
        product_ += expected[i] * actual[i];
        noise_ += difference * difference;
        worst_ = std::max(worst_, std::abs(difference));
      }
      count_ += static_cast<double>(actual.size());
    }
  }

  double result() const override {
    if (std::isnan(noise_)) return noise_;
    switch (kind_) {
      case measure::sqnr: return decibels_over_noise(signal_);
      case measure::psnr: return decibels_over_noise(peak_ * peak_ * count_);
      case measure::rmse: return std::sqrt(noise_ / count_);
      case measure::max_error: return worst_;
      case measure::cosine: break;
    }
    if (noise_ == 0) return 1;
    return product_ == 0 ? 0 : product_ / std::sqrt(signal_ * energy_);
  }

  std::string_view unit() const override { return kind_ == measure::sqnr || kind_ == measure::psnr ? "dB" : ""; }

 private:
  REQUANT_LAZY double decibels_over_noise(double power) const {
    return noise_ == 0 ? std::numeric_limits<double>::infinity() : 10 * std::log10(power / noise_);
  }

  measure kind_;
  double peak_;
  double signal_ = 0;
  double energy_ = 0;
  double product_ = 0;
  double noise_ = 0;
  double worst_ = 0;
  double count_ = 0;
};

/// How many depths are within a factor of 1.25 of the true one. A true depth that is not positive is unknown.
REQUANT_LAZY class depth_accuracy final : public hit_rate {
 public:
  void add(const scored_sample& sample) override {
    constexpr double factor = 1.25;
    const std::vector<double> expected = to_vector<double>(expected_of(sample).front());
    const std::vector<double> actual = to_vector<double>(sample.outputs.front());
    require(std::ranges::any_of(expected, [](double depth) { return depth > 0; }), "no true depth is positive");
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (expected[i] > 0) count(actual[i] < factor * expected[i] && expected[i] < factor * actual[i]);
    }
  }

  bool needs_labels() const override { return false; }
};

}  // namespace requant::detail
