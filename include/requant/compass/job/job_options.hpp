// What a Compass job takes beside its fields, and what it gives.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/datasets.hpp>
#include <requant/compass/job/metrics.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant {

struct compass_options {
  /// What the fields `dataset` and `metric` may name. Add your own.
  dataset_catalogue datasets = detail::cfg::builtin_datasets();
  metric_catalogue metrics = detail::cfg::builtin_compass_metrics();

  /// Makes the steps of `global_calibration`. Set it to `refinement_called`, which needs Eigen.
  std::function<refinement(std::string_view name, std::vector<double> numbers, layer_filter layers)> make_refinement;

  plan_options running;
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> progress;
};

struct compass_score {
  std::string metric;
  std::string unit;
  std::optional<double> original;
  std::optional<double> quantized;
};

/// How near a layer's output is to the float model's, with the errors of the layers before it.
struct layer_similarity {
  std::string name;
  real_range range;  ///< that its codes cover
  double cosine = 0;
  double mean_squared_error = 0;
};

struct compass_result {
  graph model;
  std::vector<std::filesystem::path> files;  ///< those written, the IR's text first
  std::vector<compass_score> scores;
  std::vector<layer_similarity> layers;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;  ///< among them, each field that was not followed
};

}  // namespace requant
