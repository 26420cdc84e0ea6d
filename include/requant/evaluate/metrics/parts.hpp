// What the built-in metrics share.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/evaluate/metric.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

REQUANT_LAZY const tensor& label_of(const scored_sample& sample) {
  require(sample.label != nullptr, "the metric needs labels");
  return *sample.label;
}

/// What the leading outputs should be: the reference's outputs or, without a reference, the label's arrays.
REQUANT_LAZY std::span<const tensor> expected_of(const scored_sample& sample) {
  std::span<const tensor> expected = sample.reference.empty() ? sample.labels : sample.reference;
  if (expected.empty() && sample.label != nullptr) expected = {sample.label, 1};
  require(!expected.empty(), "the metric needs a reference model or labels");
  require(expected.size() <= sample.outputs.size(), "the label has ", expected.size(), " arrays for ",
          sample.outputs.size(), " outputs");
  for (std::size_t i = 0; i < expected.size(); ++i) {
    require(expected[i].size() == sample.outputs[i].size(), "output ", i, " has the shape ",
            sample.outputs[i].extents(), ", but what it is compared with has ", expected[i].extents());
  }
  return expected;
}

/// Elements that stand for classes or tokens.
REQUANT_LAZY std::vector<std::int64_t> indices_in(const tensor& numbers, std::string_view role) {
  for (const double number : to_vector<double>(numbers)) {
    require(number == std::floor(number) && std::abs(number) < 0x1p53, role, " holds ", number,
            " where a whole number is expected");
  }
  return to_vector<std::int64_t>(numbers);
}

/// A tensor as a matrix whose rows lie along its last axis.
class row_matrix {
 public:
  REQUANT_LAZY row_matrix(const tensor& numbers, std::string_view role)
      : elements_(to_vector<double>(numbers)),
        columns_(numbers.rank() > 0 ? static_cast<std::size_t>(numbers.extents().back()) : 0) {
    require(columns_ > 0, role, ", of shape ", numbers.extents(), ", has no columns");
  }

  std::size_t rows() const noexcept { return elements_.size() / columns_; }
  std::size_t columns() const noexcept { return columns_; }
  std::span<const double> row(std::size_t i) const { return std::span(elements_).subspan(i * columns_, columns_); }

 private:
  std::vector<double> elements_;
  std::size_t columns_;
};

/// The first of the highest.
REQUANT_LAZY std::size_t position_of_highest(std::span<const double> scores) {
  return static_cast<std::size_t>(std::ranges::max_element(scores) - scores.begin());
}

inline double sigmoid(double logit) noexcept { return 1 / (1 + std::exp(-logit)); }

/// Whether classes, or joints, lie along the last axis or along the one after the batch's.
enum class channel_axis : std::uint8_t { last, first };

REQUANT_LAZY tensor with_channels_last(const tensor& scores, channel_axis axis) {
  if (axis == channel_axis::last || scores.rank() < 3) return scores;
  shape order{0};
  for (std::size_t other = 2; other < scores.rank(); ++other) {
    order.push_back(static_cast<std::int64_t>(other));
  }
  order.push_back(1);
  return transposed(scores, order);
}

/// Without its axes of 1.
REQUANT_LAZY shape squeezed(shape extents) {
  std::erase(extents, 1);
  return extents;
}

/// A metric against labels, in percent.
class labelled_percentage : public metric {
 public:
  std::string_view unit() const final { return "%"; }
  bool needs_labels() const override { return true; }
};

/// The percentage of trials that succeed.
class hit_rate : public labelled_percentage {
 public:
  double result() const final {
    require(trials_ > 0, "the samples and labels hold nothing to score");
    return 100 * static_cast<double>(hits_) / static_cast<double>(trials_);
  }

 protected:
  REQUANT_LAZY void count(bool is_hit) noexcept {
    hits_ += is_hit ? 1 : 0;
    ++trials_;
  }

 private:
  std::size_t hits_ = 0;
  std::size_t trials_ = 0;
};

/// The mean of a metric that is taken afresh on each sample, or on each output of each sample.
REQUANT_LAZY class mean_metric final : public metric {
 public:
  enum class over : std::uint8_t { samples, outputs };

  REQUANT_LAZY mean_metric(over parts, std::function<std::unique_ptr<metric>()> make)
      : parts_(parts), make_(std::move(make)), model_(make_()) {}

  void add(const scored_sample& sample) override {
    if (parts_ == over::samples) return add_part(sample);
    const std::span<const tensor> expected = expected_of(sample);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      add_part({sample.outputs.subspan(i, 1), expected.subspan(i, 1)});
    }
  }

  double result() const override { return sum_ / count_; }
  std::string_view unit() const override { return model_->unit(); }
  bool needs_labels() const override { return model_->needs_labels(); }
  bool reads_text() const override { return model_->reads_text(); }
  bool lower_is_better() const override { return model_->lower_is_better(); }

 private:
  REQUANT_LAZY void add_part(const scored_sample& part) {
    const std::unique_ptr<metric> fresh = make_();
    fresh->add(part);
    sum_ += fresh->result();
    ++count_;
  }

  over parts_;
  std::function<std::unique_ptr<metric>()> make_;
  std::unique_ptr<metric> model_;
  double sum_ = 0;
  double count_ = 0;
};

template <std::derived_from<metric> Metric, class... Settings>
std::unique_ptr<metric> mean_of(mean_metric<>::over parts, Settings... settings) {
  return std::make_unique<mean_metric<>>(parts, [settings...] { return std::make_unique<Metric>(settings...); });
}

}  // namespace requant::detail
