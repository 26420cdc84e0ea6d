// Figures of merit, gathered a sample at a time.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>

namespace requant {

/// What a metric sees of one sample.
struct scored_sample {
  std::span<const tensor> outputs;
  std::span<const tensor> reference;  ///< the reference model's outputs, in the same order and sizes; or none
  const tensor* label = nullptr;
};

/// Implement this to score a model in a way of your own.
class metric {
 public:
  virtual ~metric() = default;

  virtual void add(const scored_sample& sample) = 0;

  /// The figure over all samples added.
  virtual double result() const = 0;
};

namespace detail {

/// The scores of the first output as rows of `classes`, which is the extent of its last axis that is not 1.
struct class_scores {
  explicit class_scores(const tensor& output) : scores(to_vector<double>(output)) {
    for (const std::int64_t extent : output.extents()) {
      if (extent > 1) classes = static_cast<std::size_t>(extent);
    }
    require(classes > 1 && !scores.empty(), "the first output, of shape ", output.extents(),
            ", is not scores of classes");
  }

  std::size_t rows() const noexcept { return scores.size() / classes; }
  std::span<const double> row(std::size_t index) const { return std::span(scores).subspan(index * classes, classes); }

  /// How many classes come before `label`. Ties go to the lower index, as with argmax, and NaN comes last.
  std::size_t rank(std::size_t index, std::size_t label) const {
    const std::span<const double> all = row(index);
    if (std::isnan(all[label])) return std::numeric_limits<std::size_t>::max();
    const auto higher = std::ranges::count_if(all, [&](double score) { return score > all[label]; });
    return static_cast<std::size_t>(higher + std::ranges::count(all.first(label), all[label]));
  }

  std::vector<double> scores;
  std::size_t classes = 1;
};

/// A metric that is the percentage of trials that succeed.
class percentage : public metric {
 public:
  double result() const final { return 100 * static_cast<double>(hits_) / static_cast<double>(trials_); }

 protected:
  void count(bool is_hit) noexcept {
    hits_ += is_hit ? 1 : 0;
    ++trials_;
  }

 private:
  std::size_t hits_ = 0;
  std::size_t trials_ = 0;
};

class top_k final : public percentage {
 public:
  explicit top_k(std::size_t k) noexcept : k_(k) {}

  void add(const scored_sample& sample) override {
    require(sample.label != nullptr, "top", k_, " needs labels");
    const class_scores output(sample.outputs.front());
    const std::vector<double> labels = to_vector<double>(*sample.label);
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

class agreement final : public percentage {
 public:
  void add(const scored_sample& sample) override {
    require(!sample.reference.empty(), "agreement needs a reference model");
    const class_scores expected(sample.reference.front());
    const class_scores actual(reshaped(sample.outputs.front(), sample.reference.front().extents()));
    for (std::size_t row = 0; row < actual.rows(); ++row) {
      const auto choice = std::ranges::max_element(expected.row(row)) - expected.row(row).begin();
      count(actual.rank(row, static_cast<std::size_t>(choice)) == 0);
    }
  }
};

/// Compares every element of every output with the reference's.
class likeness final : public metric {
 public:
  enum class measure { sqnr, cosine };

  explicit likeness(measure kind) noexcept : kind_(kind) {}

  void add(const scored_sample& sample) override {
    require(!sample.reference.empty(), kind_ == measure::sqnr ? "sqnr" : "cosine", " needs a reference model");
    for (std::size_t index = 0; index < sample.outputs.size(); ++index) {
      const std::vector<double> actual = to_vector<double>(sample.outputs[index]);
      const std::vector<double> expected = to_vector<double>(sample.reference[index]);
      for (std::size_t i = 0; i < actual.size(); ++i) {
        signal_ += expected[i] * expected[i];
        energy_ += actual[i] * actual[i];
        product_ += expected[i] * actual[i];
        noise_ += (expected[i] - actual[i]) * (expected[i] - actual[i]);
      }
    }
  }

  double result() const override {
    if (kind_ == measure::cosine) return noise_ == 0 ? 1 : product_ / std::sqrt(signal_ * energy_);
    return noise_ == 0 ? std::numeric_limits<double>::infinity() : 10 * std::log10(signal_ / noise_);
  }

 private:
  measure kind_;
  double signal_ = 0;
  double energy_ = 0;
  double product_ = 0;
  double noise_ = 0;
};

}  // namespace detail

/// A built-in metric, with f the reference's outputs and q the model's, all samples joined:
///
///     top1, top5, ...   the percentage of labels among the first output's k highest scores (or top-1, top-5, ...)
///     agreement         the percentage of highest scores that are also the reference's
///     sqnr              10 log10(sum f^2 / sum (f - q)^2), in decibels
///     cosine            f . q / (|f| |q|)
inline std::unique_ptr<metric> make_metric(std::string_view name) {
  using detail::likeness;
  if (name == "sqnr") return std::make_unique<likeness>(likeness::measure::sqnr);
  if (name == "cosine") return std::make_unique<likeness>(likeness::measure::cosine);
  if (name == "agreement") return std::make_unique<detail::agreement>();
  if (name.starts_with("top")) {
    const std::string_view digits = name.substr(name.starts_with("top-") ? 4 : 3);
    std::size_t k = 0;
    const char* const end = std::from_chars(digits.data(), digits.data() + digits.size(), k).ptr;
    if (k > 0 && end == digits.data() + digits.size()) return std::make_unique<detail::top_k>(k);
  }
  detail::fail("there is no metric '", name, "'; there are top1, top5 (any k), agreement, sqnr and cosine");
}

}  // namespace requant
