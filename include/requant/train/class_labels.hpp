// The cross-entropy of a model against the classes of its samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/evaluate/metrics/one_hot.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/train/vectors.hpp>

namespace requant::detail::train {

/// The classes of the samples, against a model whose first output holds rows of scores.
class class_labels {
 public:
  struct outcome {
    double loss = 0;  ///< the cross-entropy, as a mean over the rows
    double hits = 0;  ///< the share of rows whose highest score is the label's
  };

  REQUANT_LAZY class_labels(const tensor& labels, const data_source& data, const graph& model,
                            const registry& operators)
      : labels_(to_vector<double>(labels)),
        rows_(labels.size() / data.size()),
        are_probabilities_(ends_in_softmax(model, operators)) {
    require(labels.rank() > 0 && rows_ > 0 && std::cmp_equal(labels.extents().front(), data.size()),
            "the labels have the shape ", labels.extents(), ", but ", data.name(), " holds ", data.size(), " samples");
  }

  /// Refuses labels that do not suit a first output like `scores`, and turns one-hot ones into indices.
  REQUANT_LAZY void fit_to(const tensor& scores) {
    const auto last = std::ranges::find_if(scores.extents().rbegin(), scores.extents().rend(),
                                           [](std::int64_t extent) { return extent > 1; });
    require(is_floating(scores.type()) && last != scores.extents().rend(), "the first output, of shape ",
            scores.extents(), ", is not scores of classes");
    const auto classes = static_cast<std::size_t>(*last);
    if (scores.size() == rows_) {
      labels_ = classes_of_one_hot(labels_, classes);
      rows_ /= classes;
    }
    require(scores.size() == rows_ * classes, "the first output has ", scores.size() / classes, " rows of ", classes,
            " scores, but there are ", rows_, " labels for it; a label is the index of a class");
    for (const double label : labels_) {
      require(label >= 0 && label < static_cast<double>(classes) && label == std::floor(label), "the label ", label,
              " is not one of the classes 0 to ", classes - 1);
    }
  }

  /// Adds the gradient of the loss to `gradient`, unless that is empty.
  REQUANT_LAZY outcome judge(std::size_t sample, std::span<const float> scores, std::span<float> gradient = {}) const {
    const std::size_t classes = scores.size() / rows_;
    const float share = 1 / static_cast<float>(rows_);
    outcome found;
    for (std::size_t row = 0; row < rows_; ++row) {
      const auto label = static_cast<std::size_t>(labels_[sample * rows_ + row]);
      require(label < classes && scores.size() == rows_ * classes, "sample ", sample,
              " has other classes than the first");
      const std::span<const float> own = scores.subspan(row * classes, classes);
      std::vector<float> slopes(classes);
      found.loss +=
          share * (are_probabilities_ ? loss_of_probabilities(own, label, slopes) : loss_of_logits(own, label, slopes));
      if (std::ranges::max_element(own) == own.begin() + static_cast<std::ptrdiff_t>(label)) found.hits += share;
      if (!gradient.empty()) add_scaled(gradient.subspan(row * classes, classes), slopes.data(), share);
    }
    return found;
  }

 private:
  REQUANT_LAZY static bool ends_in_softmax(const graph& model, const registry& operators) {
    const std::vector<std::size_t> producers = find_producers(model);
    std::size_t position = producers[model.outputs.at(0)];
    while (position != no_node && only_moves_data(model.nodes[position], operators)) {
      position = producers[model.nodes[position].inputs[0]];
    }
    return position != no_node && model.nodes[position].is<ops::softmax>();
  }

  /// -ln p, of a probability that may have been rounded to 0.
  REQUANT_LAZY static float loss_of_probabilities(std::span<const float> row, std::size_t label,
                                                  std::span<float> slopes) {
    const float probability = std::max(row[label], 0.0F) + 0x1p-8F;
    slopes[label] = -1 / probability;
    return -std::log(probability);
  }

  /// -ln softmax(row)[label], whose gradient is the softmax less 1 at the label.
  REQUANT_LAZY static float loss_of_logits(std::span<const float> row, std::size_t label, std::span<float> slopes) {
    const float highest = std::ranges::max(row);
    std::ranges::transform(row, slopes.begin(), [&](float logit) { return std::exp(logit - highest); });
    const float total = sum_of(slopes);
    std::ranges::for_each(slopes, [&](float& slope) { slope /= total; });
    slopes[label] -= 1;
    return std::log(total) + highest - row[label];
  }

  std::vector<double> labels_;
  std::size_t rows_;  ///< in each sample
  bool are_probabilities_;
};

}  // namespace requant::detail::train
