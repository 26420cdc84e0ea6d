// Where the samples for calibration and evaluation come from.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/tensor.hpp>

namespace requant {

/// A numbered set of samples, read one at a time so that it need not fit in memory.
class data_source {
 public:
  virtual ~data_source() = default;

  /// How messages refer to it, such as a file's name.
  virtual std::string name() const = 0;

  virtual std::size_t size() const = 0;

  /// One tensor for each input of the model, in the model's order and types. Shapes may differ between samples.
  /// Samples are mostly asked for in rising order, over several passes.
  virtual std::vector<tensor> sample(std::size_t index) = 0;
};

/// Samples that are already in memory.
class sample_list final : public data_source {
 public:
  explicit sample_list(std::vector<std::vector<tensor>> samples) : samples_(std::move(samples)) {}

  std::string name() const override { return "the samples"; }
  std::size_t size() const override { return samples_.size(); }
  std::vector<tensor> sample(std::size_t index) override { return samples_.at(index); }

 private:
  std::vector<std::vector<tensor>> samples_;
};

}  // namespace requant
