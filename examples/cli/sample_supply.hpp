// Samples that a program hands over in place of files.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <requant/data/model_inputs.hpp>
#include <requant/graph/data_source.hpp>

#include "labels.hpp"

namespace cli {

class sample_supply {
 public:
  virtual ~sample_supply() = default;

  /// How messages refer to the samples.
  virtual std::string name() const = 0;

  /// Gets ready to feed `inputs`, and gives the count of samples. A job may open a supply several times.
  virtual std::size_t open(const std::vector<requant::fed_input>& inputs) = 0;

  /// For each of those inputs, numbers of any type; or nothing, if the sample lacks it.
  virtual std::vector<std::optional<requant::tensor>> read(std::size_t index) = 0;

  /// Labels that come with the samples. They serve as class folders do.
  virtual sample_labels labels() { return {}; }
};

/// `arrays`, checked against `inputs` and converted to their types. An optional input that they lack is zeros.
std::vector<requant::tensor> fitted_to_inputs(const std::vector<requant::fed_input>& inputs,
                                              std::vector<std::optional<requant::tensor>> arrays);

/// The supply's samples, each fitted to `inputs`.
std::unique_ptr<requant::data_source> open_supply(std::shared_ptr<sample_supply> supply,
                                                  std::vector<requant::fed_input> inputs);

}  // namespace cli
