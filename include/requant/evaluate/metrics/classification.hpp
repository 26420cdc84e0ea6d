// Metrics of classifiers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include <requant/evaluate/metrics/one_hot.hpp>
#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

/// The scores of the first output as rows of `classes`, which is the extent of its last axis that is not 1.
struct class_scores {
  REQUANT_LAZY explicit class_scores(const tensor& output) : scores(to_vector<double>(output)) {
    for (const std::int64_t extent : output.extents()) {
      if (extent > 1) classes = static_cast<std::size_t>(extent);
    }
    require(classes > 1 && !scores.empty(), "the first output, of shape ", output.extents(),
            ", is not scores of classes");
  }

  std::size_t rows() const noexcept { return scores.size() / classes; }
  std::span<const double> row(std::size_t index) const { return std::span(scores).subspan(index * classes, classes); }

  /// How many classes come before `label`. Ties go to the lower index, as with argmax, and NaN comes last.
  REQUANT_LAZY std::size_t rank(std::size_t index, std::size_t label) const {
    const std::span<const double> all = row(index);
    if (std::isnan(all[label])) return std::numeric_limits<std::size_t>::max();
    const auto higher = std::ranges::count_if(all, [&](double score) { return score > all[label]; });
    return static_cast<std::size_t>(higher + std::ranges::count(all.first(label), all[label]));
  }

  std::vector<double> scores;
  std::size_t classes = 1;
};

REQUANT_LAZY class top_k final : public hit_rate {
 public:
  explicit top_k(std::size_t k) noexcept : k_(k) {}

  void add(const scored_sample& sample) override {
    require(sample.label != nullptr, "top", k_, " needs labels");
    const class_scores output(sample.outputs.front());
    std::vector<double> labels = to_vector<double>(*sample.label);
    if (labels.size() == output.scores.size()) labels = classes_of_one_hot(labels, output.classes);
    require(labels.size() == output.rows(), "the first output has ", output.rows(), " rows of ", output.classes,
            " scores, but there are ", labels.size(), " labels for it; a label is the index of a class");
    for (std::size_t row = 0; row < labels.size(); ++row) {
      const double label = labels[row];
      require(label >= 0 && label < static_cast<double>(output.classes) && label == std::floor(label), "the label ",
              label, " is not one of the classes 0 to ", output.classes - 1);
      count(output.rank(row, static_cast<std::size_t>(label)) < k_);
    }
  }

 private:
  std::size_t k_;
};

REQUANT_LAZY class agreement final : public hit_rate {
 public:
  void add(const scored_sample& sample) override {
    const tensor& wanted = expected_of(sample).front();
    const class_scores expected(wanted);
    const class_scores actual(reshaped(sample.outputs.front(), wanted.extents()));
    for (std::size_t row = 0; row < actual.rows(); ++row) {
      count(actual.rank(row, position_of_highest(expected.row(row))) == 0);
    }
  }

  bool needs_labels() const override { return false; }
};

/// For a model whose first output holds the classes that it has chosen.
REQUANT_LAZY class exact_match final : public hit_rate {
 public:
  void add(const scored_sample& sample) override {
    const std::vector<std::int64_t> chosen = indices_in(sample.outputs.front(), "the first output");
    std::vector<std::int64_t> labels = indices_in(label_of(sample), "the label");
    if (chosen.size() == 1 && labels.size() > 1) {
      labels = {std::llround(classes_of_one_hot(to_vector<double>(label_of(sample)), labels.size()).front())};
    }
    require(chosen.size() == labels.size(), "the first output holds ", chosen.size(), " classes, but the label ",
            labels.size());
    for (std::size_t i = 0; i < labels.size(); ++i) {
      count(chosen[i] == labels[i]);
    }
  }
};

/// The area under the ROC curve: the chance that a positive outscores a negative, a tie counting half.
REQUANT_LAZY class roc_area final : public metric {
 public:
  void add(const scored_sample& sample) override {
    const std::vector<double> scores = to_vector<double>(sample.outputs.front());
    const std::vector<std::int64_t> labels = indices_in(label_of(sample), "the label");
    const bool has_pairs = scores.size() == 2 * labels.size();
    require(has_pairs || scores.size() == labels.size(), "there are ", scores.size(), " scores for ", labels.size(),
            " labels; a label takes one score, or one for each of two classes");
    for (std::size_t i = 0; i < labels.size(); ++i) {
      const double score = has_pairs ? scores[2 * i + 1] - scores[2 * i] : scores[i];
      require(labels[i] == 0 || labels[i] == 1, "the label ", labels[i], " is neither 0 nor 1");
      require(!std::isnan(score), "a score is not a number");
      (labels[i] == 1 ? positives_ : negatives_).push_back(score);
    }
  }

  double result() const override {
    require(!positives_.empty() && !negatives_.empty(), "a ROC curve needs labels of both 0 and 1");
    std::vector<double> negatives = negatives_;
    std::ranges::sort(negatives);
    double wins = 0;
    for (const double score : positives_) {
      const auto ties = std::ranges::equal_range(negatives, score);
      wins += static_cast<double>(ties.begin() - negatives.begin()) + static_cast<double>(ties.size()) / 2;
    }
    return wins / static_cast<double>(positives_.size()) / static_cast<double>(negatives.size());
  }

  bool needs_labels() const override { return true; }

 private:
  std::vector<double> positives_;
  std::vector<double> negatives_;
};

}  // namespace requant::detail
