// Measuring one view on a set of samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/quantize/judge/views.hpp>

namespace requant::detail {

class view_meter {
 public:
  /// `expected` is the view's tensor in each sample, from the float model.
  REQUANT_LAZY view_meter(view looked_at, std::span<const tensor* const> expected) : view_(std::move(looked_at)) {
    for (const tensor* result : expected) {
      noise_meter meter;
      const std::vector<float> numbers = seen(*result, *result);
      meter.add(numbers, numbers);
      signals_.push_back(meter.signal);
    }
    is_counted_.assign(signals_.size(), true);
    if (view_.is == view::kind::quiet_samples) keep_quiet_samples();
    if (view_.is == view::kind::varying || view_.is == view::kind::contrast) remove_shared_part(expected);
    if (view_.is == view::kind::contrast) count_clear_winners(expected);
  }

  const view& looks_at() const noexcept { return view_; }

  /// The energy that counts in the first `count` samples.
  REQUANT_LAZY double signal_of_first(std::size_t count) const {
    double signal = 0;
    for (std::size_t index = 0; index < count; ++index) {
      if (is_counted_[index]) signal += signals_[index];
    }
    return signal;
  }

  /// The energy of the error in sample `index`.
  REQUANT_LAZY double noise_of(std::size_t index, const tensor& expected, const tensor& actual) const {
    if (!is_counted_[index]) return 0;
    noise_meter meter;
    const bool fits = actual.size() == expected.size();
    meter.add(seen(expected, expected), fits ? seen(actual, expected) : to_vector<float>(actual));
    return meter.noise;
  }

 private:
  /// The numbers of `result` that the view compares.
  REQUANT_LAZY std::vector<float> seen(const tensor& result, const tensor& expected) const {
    std::vector<float> numbers = to_vector<float>(result);
    for (std::size_t i = 0; i < numbers.size() && !view_.gains.empty(); ++i) {
      numbers[i] *= view_.gains[i % view_.gains.size()];
    }
    const bool has_rows = view_.is == view::kind::contrast || view_.is == view::kind::lead;
    if (!has_rows || numbers.empty() || expected.rank() == 0) return numbers;
    const axis_split around = split_at(expected.extents(), resolve_axis(view_.axis, expected.rank()));
    return view_.is == view::kind::lead ? leads_in(numbers, to_vector<float>(expected), around)
                                        : centred(std::move(numbers), around);
  }

  REQUANT_LAZY static std::size_t start_of(std::size_t row, const axis_split& around) noexcept {
    return row / around.inner * around.inner * around.extent + row % around.inner;
  }

  REQUANT_LAZY static std::vector<float> centred(std::vector<float> numbers, const axis_split& around) {
    for (std::size_t row = 0; row < around.outer * around.inner; ++row) {
      float* const first = &numbers[start_of(row, around)];
      double sum = 0;
      for (std::size_t k = 0; k < around.extent; ++k) {
        sum += first[k * around.inner];
      }
      const auto mean = static_cast<float>(sum / static_cast<double>(around.extent));
      for (std::size_t k = 0; k < around.extent && std::isfinite(mean); ++k) {
        first[k * around.inner] -= mean;
      }
    }
    return numbers;
  }

  /// For each row, the difference between the two elements that are best in `expected`.
  REQUANT_LAZY std::vector<float> leads_in(std::span<const float> numbers, std::span<const float> expected,
                                           const axis_split& around) const {
    std::vector<float> leads;
    const auto beats = [&](std::size_t a, std::size_t b) {
      return view_.least_wins ? expected[a] < expected[b] : expected[a] > expected[b];
    };
    for (std::size_t row = 0; around.extent > 1 && row < around.outer * around.inner; ++row) {
      std::size_t winner = start_of(row, around);
      std::size_t next = winner + around.inner;
      for (std::size_t k = 1; k < around.extent; ++k) {
        const std::size_t rival = start_of(row, around) + k * around.inner;
        if (beats(rival, winner)) {
          next = std::exchange(winner, rival);
        } else if (beats(rival, next)) {
          next = rival;
        }
      }
      leads.push_back(numbers[winner] - numbers[next]);
    }
    return leads;
  }

  /// A classifier's many losers lie close together, and their order does not matter. So where a third of the winners'
  /// usual lead is more than that spread, the scores count as if they varied by the geometric mean of the two: the lead
  /// alone would overlook the samples that are close calls.
  REQUANT_LAZY void count_clear_winners(std::span<const tensor* const> expected) {
    std::vector<float> leads;
    double elements = 0;
    for (const tensor* result : expected) {
      if (result->size() == 0 || result->rank() == 0) return;
      const std::vector<float> scores = to_vector<float>(*result);
      const axis_split around = split_at(result->extents(), resolve_axis(view_.axis, result->rank()));
      if (around.extent < many_classes) return;
      std::ranges::copy(leads_in(scores, scores, around), std::back_inserter(leads));
      elements += static_cast<double>(result->size());
    }
    const double spread = std::reduce(leads.begin(), leads.end(), 0.0) / static_cast<double>(leads.size()) / 3;
    const double factor = spread * std::sqrt(elements / std::reduce(signals_.begin(), signals_.end()));
    if (std::isfinite(factor) && factor > 1) std::ranges::for_each(signals_, [&](double& signal) { signal *= factor; });
  }

  /// Silence would ask for the impossible, so a sample counts as no more than 40 dB below the mean.
  REQUANT_LAZY void keep_quiet_samples() {
    std::vector<double> sorted = signals_;
    std::ranges::sort(sorted);
    const std::size_t quarter = sorted.size() / 4;
    const double floor = 1e-4 * std::reduce(sorted.begin(), sorted.end()) / static_cast<double>(sorted.size());
    for (std::size_t index = 0; index < signals_.size(); ++index) {
      is_counted_[index] = quarter > 0 && signals_[index] <= sorted[quarter - 1];
      signals_[index] = std::max(signals_[index], floor);
    }
  }

  /// Takes away the mean of each element, or where shapes differ or there is one sample, that of all elements. A tensor
  /// that is constant keeps its whole signal.
  REQUANT_LAZY void remove_shared_part(std::span<const tensor* const> expected) {
    constexpr double constant = 1e-10;
    const auto is_like_first = [&](const tensor* result) { return result->extents() == expected.front()->extents(); };
    const bool by_element = expected.size() > 1 && std::ranges::all_of(expected, is_like_first);
    std::vector<double> means(by_element ? expected.front()->size() : 1);
    double count = 0;
    for (const tensor* result : expected) {
      const std::vector<float> numbers = seen(*result, *result);
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        if (std::isfinite(numbers[i])) means[by_element ? i : 0] += numbers[i];
      }
      count += by_element ? 1 : static_cast<double>(numbers.size());
    }
    if (count < 2) return;

    std::vector<double> varying;
    for (const tensor* result : expected) {
      const std::vector<float> numbers = seen(*result, *result);
      double squares = 0;
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        const double deviation = numbers[i] - means[by_element ? i : 0] / count;
        if (std::isfinite(deviation)) squares += deviation * deviation;
      }
      varying.push_back(squares * count / (count - 1));
    }
    const auto total_of = [](const std::vector<double>& energies) {
      return std::reduce(energies.begin(), energies.end());
    };
    if (total_of(varying) > constant * total_of(signals_)) signals_ = std::move(varying);
  }

  view view_;
  std::vector<double> signals_;  ///< the energy that counts in each sample
  std::vector<bool> is_counted_;
};

}  // namespace requant::detail
