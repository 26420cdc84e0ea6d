// Choosing among samples, and among numbers to try.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/data_source.hpp>

namespace requant::detail {

/// `count` of the numbers below `total`, rising: one at random from each of `count` equal stretches. It uses none of
/// the standard distributions, which differ between libraries.
REQUANT_LAZY std::vector<std::size_t> spread_choice(std::size_t count, std::size_t total, std::mt19937_64& random) {
  std::vector<std::size_t> chosen(std::min(count, total));
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const std::size_t first = i * total / chosen.size();
    chosen[i] = first + static_cast<std::size_t>(random() % ((i + 1) * total / chosen.size() - first));
  }
  return chosen;
}

/// `wanted`, rounded down and brought into [least, most].
REQUANT_LAZY std::size_t count_within(double wanted, std::size_t least, std::size_t most) {
  return std::min(static_cast<std::size_t>(std::clamp(wanted, static_cast<double>(least), 1e15)), most);
}

/// `count` numbers at equal steps, from `first` to `last`.
REQUANT_LAZY std::vector<float> equal_steps(double first, double last, std::size_t count) {
  const auto steps = static_cast<double>(std::max<std::size_t>(count, 2) - 1);
  std::vector<float> numbers(count);
  for (std::size_t i = 0; i < count; ++i) {
    numbers[i] = static_cast<float>(std::lerp(first, last, static_cast<double>(i) / steps));
  }
  return numbers;
}

/// The same as factors to try on a scale, after 1, so that a search never does worse than leave the scale alone.
REQUANT_LAZY std::vector<float> factors_to_try(double least, double most, std::size_t count) {
  std::vector<float> factors = equal_steps(least, most, count);
  factors.insert(factors.begin(), 1);
  return factors;
}

/// The first of `candidates` whose `cost` is least. A lone one is not costed.
REQUANT_LAZY float cheapest(std::span<const float> candidates, const std::function<double(float)>& cost) {
  std::vector<double> costs(candidates.size());
  if (candidates.size() > 1) std::ranges::transform(candidates, costs.begin(), cost);
  return candidates[std::ranges::min_element(costs) - costs.begin()];
}

/// Some of the samples of another source, which must outlive it.
class sample_subset final : public data_source {
 public:
  /// At most `count` samples, spread over the whole.
  REQUANT_LAZY sample_subset(data_source& whole, std::size_t count, std::uint64_t seed) : whole_(&whole) {
    std::mt19937_64 random(seed);
    indices_ = spread_choice(count, whole.size(), random);
  }

  /// The samples that this leaves out.
  REQUANT_LAZY sample_subset others() const {
    sample_subset rest(*whole_, whole_->size(), 0);
    std::erase_if(rest.indices_, [&](std::size_t index) { return std::ranges::binary_search(indices_, index); });
    return rest;
  }

  std::string name() const override { return whole_->name(); }
  std::size_t size() const override { return indices_.size(); }
  std::vector<tensor> sample(std::size_t index) override { return whole_->sample(indices_.at(index)); }

 private:
  data_source* whole_;
  std::vector<std::size_t> indices_;
};

}  // namespace requant::detail
