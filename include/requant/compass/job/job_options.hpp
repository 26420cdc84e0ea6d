// What a Compass job takes beside its fields, and what it gives.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/dataset.hpp>
#include <requant/evaluate/metric.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant {
namespace detail::cfg {

REQUANT_API dataset_catalogue builtin_datasets();
REQUANT_API metric_catalogue builtin_compass_metrics();

/// A std::function that also takes `refinement_called`, which is a template in a header-only build.
template <class Signature>
struct any_function : std::function<Signature> {
  using std::function<Signature>::function;
  any_function() = default;
  any_function(Signature* plain) : std::function<Signature>(plain) {}
};

/// Lazy, so that only a program with a Compass job compiles its data sets and metrics.
REQUANT_LAZY struct job_options {
  /// What the fields `dataset` and `metric` may name. Add your own.
  dataset_catalogue datasets = builtin_datasets();
  metric_catalogue metrics = builtin_compass_metrics();

  /// Makes the steps of `global_calibration`. Set it to `refinement_called`, which is slow to compile. It is given the
  /// library's names and numbers in the place of Compass's.
  any_function<refinement(std::string_view name, std::vector<double> numbers, layer_filter layers)> make_refinement{};

  plan_options running{};
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> progress{};
};

}  // namespace detail::cfg

using compass_options = detail::cfg::job_options<>;

struct compass_score {
  std::string metric{};
  std::string unit{};
  std::optional<double> original{};
  std::optional<double> quantized{};
};

/// How near a layer's output is to the float model's, with the errors of the layers before it.
struct layer_similarity {
  std::string name{};
  real_range range{};  ///< that its codes cover
  double cosine = 0;
  double mean_squared_error = 0;
};

struct compass_result {
  graph model{};
  std::vector<std::filesystem::path> files{};  ///< those written, the IR's text first
  std::vector<compass_score> scores{};
  std::vector<layer_similarity> layers{};
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};  ///< among them, each field that was not followed
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/job/job_options.ipp>
#endif
