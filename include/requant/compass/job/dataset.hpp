// What the `dataset` field of a Compass configuration names.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <requant/evaluate/catalogue.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>

namespace requant {

/// A job asks once for its calibration samples, and once for those that it scores.
struct dataset_request {
  const graph& model;
  std::vector<std::string> arguments{};  ///< the words between the parentheses of "Name(a, b)"
  std::filesystem::path data{};          ///< may be empty
  std::filesystem::path labels{};        ///< may be empty

  /// The axes that count samples. Without one, a whole array is the only sample.
  std::optional<std::size_t> data_axis = 0;
  std::optional<std::size_t> label_axis = 0;

  bool labels_may_be_text = false;  ///< since every metric reads text

  /// Runs the float model, for samples that hold what it gave for the sample before.
  std::function<std::vector<tensor>(const std::vector<tensor>& inputs)> run{};
};

struct dataset {
  std::unique_ptr<data_source> samples{};
  std::unique_ptr<data_source> labels{};  ///< the arrays of each sample's label; may be null
};

using dataset_catalogue = catalogue<std::function<dataset(const dataset_request&)>>;

}  // namespace requant
