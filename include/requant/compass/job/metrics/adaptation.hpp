// Giving the library's metrics outputs and labels that are laid out as Compass has them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/evaluate/evaluate.hpp>
#include <requant/evaluate/metrics.hpp>
#include <requant/evaluate/metrics/arguments.hpp>

namespace requant::detail::cfg {

/// Changes copies of one sample's outputs and labels.
using adaptation = std::function<void(std::vector<tensor>& outputs, std::vector<tensor>& labels)>;

/// Compass compares with labels only, and gives fractions where the library gives percentages.
REQUANT_LAZY class adapted_metric final : public metric {
 public:
  REQUANT_LAZY adapted_metric(std::unique_ptr<metric> inner, adaptation adapt)
      : inner_(std::move(inner)), adapt_(std::move(adapt)) {}

  void add(const scored_sample& sample) override {
    std::vector<tensor> outputs(sample.outputs.begin(), sample.outputs.end());
    std::vector<tensor> labels(sample.labels.begin(), sample.labels.end());
    if (labels.empty()) labels.push_back(label_of(sample));
    if (adapt_) adapt_(outputs, labels);
    inner_->add({outputs, {}, labels.data(), labels});
  }

  double result() const override { return inner_->result() / (is_percentage() ? 100 : 1); }
  std::string_view unit() const override { return is_percentage() ? "" : inner_->unit(); }
  bool needs_labels() const override { return true; }
  bool reads_text() const override { return inner_->reads_text(); }
  bool lower_is_better() const override { return inner_->lower_is_better(); }

 private:
  bool is_percentage() const { return inner_->unit() == "%"; }

  std::unique_ptr<metric> inner_;
  adaptation adapt_;
};

REQUANT_LAZY std::unique_ptr<metric> adapted(std::unique_ptr<metric> inner, adaptation adapt = {}) {
  return std::make_unique<adapted_metric<>>(std::move(inner), std::move(adapt));
}

/// Gives a metric of single pictures one at a time, where the label's rows come in a batch.
REQUANT_LAZY class picture_by_picture final : public metric {
 public:
  explicit picture_by_picture(std::unique_ptr<metric> inner) noexcept : inner_(std::move(inner)) {}

  void add(const scored_sample& sample) override {
    const tensor& label = label_of(sample);
    if (label.rank() != 3 || label.extents()[0] < 2) return inner_->add(sample);
    const std::int64_t batch = label.extents()[0];
    for (std::size_t picture = 0; std::cmp_less(picture, batch); ++picture) {
      std::vector<tensor> outputs;
      std::vector<tensor> labels;
      for (const tensor& output : sample.outputs) {
        require(output.rank() > 0 && output.extents()[0] == batch, "an output of shape ", output.extents(),
                " does not hold the labels' batch of ", batch);
        shape extents = output.extents();
        extents[0] = 1;
        outputs.push_back(reshaped(row_of(output, picture), extents));
      }
      for (const tensor& array : sample.labels.empty() ? std::span(&label, 1) : sample.labels) {
        require(array.rank() > 0 && array.extents()[0] == batch, "the label's arrays differ in their batch");
        labels.push_back(row_of(array, picture));
      }
      inner_->add({outputs, {}, labels.data(), labels});
    }
  }

  double result() const override { return inner_->result(); }
  bool needs_labels() const override { return true; }
  bool lower_is_better() const override { return inner_->lower_is_better(); }

 private:
  std::unique_ptr<metric> inner_;
};

REQUANT_LAZY std::unique_ptr<metric> adapted_by_picture(std::unique_ptr<metric> inner, adaptation adapt) {
  return std::make_unique<picture_by_picture<>>(adapted(std::move(inner), std::move(adapt)));
}

template <class Function>
tensor mapped(const tensor& numbers, const Function& function) {
  tensor result = converted(numbers, dtype::float64);
  std::ranges::transform(result.values<double>(), result.values<double>().begin(), function);
  return result;
}

REQUANT_LAZY tensor flat_part(const tensor& numbers, std::size_t first, std::size_t count) {
  require(count <= numbers.size() && first <= numbers.size() - count, "the shape ", numbers.extents(),
          " has fewer than ", first + count, " elements");
  const std::vector<double> all = to_vector<double>(numbers);
  const auto part = std::span(all).subspan(first, count);
  return vector_tensor(std::vector(part.begin(), part.end()));
}

/// Adds a name for the library's metric `spelt`, in which $0, $1, ... stand for the arguments.
REQUANT_LAZY void add_alias(metric_catalogue& known, std::string name, const std::string& spelt,
                            word_list defaults = {}, const adaptation& adapt = {}) {
  const auto fill = [spelt](const word_list& arguments) {
    std::string words = spelt;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (const std::size_t place = words.find(text("$", i)); place != std::string::npos) {
        words.replace(place, 2, arguments[i]);
      }
    }
    return words;
  };
  const std::string summary = fill(defaults);
  add_metric(known, std::move(name), summary, std::move(defaults),
             [fill, adapt](const word_list& given) { return adapted(make_metric(fill(given)), adapt); });
}

}  // namespace requant::detail::cfg
