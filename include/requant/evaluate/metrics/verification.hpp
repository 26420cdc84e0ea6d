// How well the distance between two embeddings tells whether they show the same thing, as for faces.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

/// Samples 2i and 2i + 1 are a pair, which is accepted if their unit embeddings' squared distance is below a threshold.
/// The pairs are cut into folds, and each fold is scored at the one of 0, 0.01, ... 3.99 that serves the others best.
REQUANT_LAZY class pair_accuracy final : public labelled_percentage {
 public:
  enum class order : std::uint8_t {
    plain,     ///< a pair's label is that of its first sample
    mirrored,  ///< the second half of the samples mirrors the first and is added to it; label i is that of pair i
    /// Each sample is followed by its mirror image, which is not used. The thresholds run from 4 down to 0.01.
    alternating
  };

  pair_accuracy(std::size_t folds, order samples) noexcept : folds_(folds), order_(samples) {}

  void add(const scored_sample& sample) override {
    const std::vector<std::int64_t> label = indices_in(label_of(sample), "the label");
    const std::vector<float> batch = to_vector<float>(sample.outputs.front());
    const auto is_flag = [](std::int64_t number) { return number == 0 || number == 1; };
    const shape& extents = sample.outputs.front().extents();
    const bool is_batch = extents.size() > 1 && extents.front() == std::ssize(label) && !label.empty();
    require((label.size() == 1 || is_batch) && std::ranges::all_of(label, is_flag),
            "the label must be one number, 0 or 1");
    const std::size_t length = batch.size() / label.size();
    for (std::size_t i = 0; i < label.size(); ++i) {
      const auto own = std::span(batch).subspan(i * length, length);
      is_same_.push_back(label[i] == 1);
      embeddings_.emplace_back(own.begin(), own.end());
    }
    require(length == embeddings_.front().size(), "the embeddings differ in length");
  }

  double result() const override {
    const std::size_t per_pair = samples_per_pair();
    const std::size_t pairs = embeddings_.size() / per_pair;
    require(embeddings_.size() % per_pair == 0 && pairs >= folds_, embeddings_.size(), " samples, at ", per_pair,
            " for a pair, do not fill ", folds_, " folds");
    const std::vector<double> overall = hits_by_threshold(0, pairs);
    double sum = 0;
    for (std::size_t fold = 0, first = 0; fold < folds_; ++fold) {
      const std::size_t size = pairs / folds_ + (fold < pairs % folds_ ? 1 : 0);
      const std::vector<double> inside = hits_by_threshold(first, first + size);
      std::vector<double> outside(thresholds);
      std::ranges::transform(overall, inside, outside.begin(), std::minus{});
      sum += inside[position_of_highest(outside)] / static_cast<double>(size);
      first += size;
    }
    return 100 * sum / static_cast<double>(folds_);
  }

 private:
  static constexpr std::size_t thresholds = 400;
  static constexpr double threshold_step = 0.01;

  std::size_t samples_per_pair() const noexcept { return order_ == order::plain ? 2 : 4; }

  REQUANT_LAZY std::vector<float> embedding(std::size_t index) const {
    std::vector<float> sum = embeddings_[order_ == order::alternating ? 2 * index : index];
    if (order_ == order::mirrored) {
      std::ranges::transform(sum, embeddings_[index + embeddings_.size() / 2], sum.begin(), std::plus{});
    }
    return sum;
  }

  /// |a / |a| - b / |b||^2 = 2 - 2 cos(a, b)
  REQUANT_LAZY double squared_distance(std::size_t pair) const {
    const auto dot = [](const std::vector<float>& x, const std::vector<float>& y) {
      return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
    };
    const std::vector<float> a = embedding(2 * pair);
    const std::vector<float> b = embedding(2 * pair + 1);
    return 2 - 2 * dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
  }

  REQUANT_LAZY std::vector<double> hits_by_threshold(std::size_t first_pair, std::size_t end_pair) const {
    const std::size_t label_step = order_ == order::mirrored ? 1 : samples_per_pair();
    std::vector<double> hits(thresholds);
    for (std::size_t pair = first_pair; pair < end_pair; ++pair) {
      const double distance = squared_distance(pair);
      const bool is_same = is_same_[pair * label_step];
      for (std::size_t level = 0; level < thresholds; ++level) {
        const std::size_t steps = order_ == order::alternating ? thresholds - level : level;
        if ((distance < threshold_step * static_cast<double>(steps)) == is_same) ++hits[level];
      }
    }
    return hits;
  }

  std::size_t folds_;
  order order_;
  std::vector<std::vector<float>> embeddings_;
  std::vector<bool> is_same_;
};

}  // namespace requant::detail
