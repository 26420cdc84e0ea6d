// What a metric is.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/evaluate/catalogue.hpp>
#include <requant/graph/tensor.hpp>

namespace requant {

/// What a metric sees of one sample.
struct scored_sample {
  std::span<const tensor> outputs{};
  std::span<const tensor> reference{};  ///< the reference model's outputs, in the same order and sizes; or none
  const tensor* label = nullptr;
  std::span<const tensor> labels{};  ///< where a label is made of arrays, all of them; `label` is the first
};

/// Implement this to score a model in a way of your own.
class metric {
 public:
  virtual ~metric() = default;

  virtual void add(const scored_sample& sample) = 0;

  /// The figure over all samples added.
  virtual double result() const = 0;

  /// "%", "dB" or nothing.
  virtual std::string_view unit() const { return {}; }

  /// Whether a reference model cannot stand in for labels.
  virtual bool needs_labels() const { return false; }

  /// Whether a label may be text, which then comes as the bytes of its UTF-8.
  virtual bool reads_text() const { return false; }

  virtual bool lower_is_better() const { return false; }
};

/// A maker takes the words between the parentheses of "name(a, b)".
using metric_catalogue = catalogue<std::function<std::unique_ptr<metric>(const std::vector<std::string>& arguments)>>;

}  // namespace requant
