// What a refinement works on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/quantize_options.hpp>
#include <requant/quantize/recipe.hpp>

namespace requant::detail {

class precision_search;

/// A refinement changes `choices`, or rewrites the float model in `calibrated` without changing its function.
struct refinement_job {
  calibration& calibrated;
  data_source& data;
  recipe& choices;
  std::vector<std::string>& notes;  ///< for the user: what was done
  layer_filter layers;
  std::uint64_t seed = 0;
  const tensor* labels = nullptr;  ///< the class of each sample, if training is given them

  /// Set for one of the search's own trials, which has only the pool, and about this many multiply-adds.
  std::optional<double> work_limit{};

  precision_search* search = nullptr;  ///< for a refinement that chooses widths

  bool covers(const node& layer) const { return !layers || layers(layer); }
};

}  // namespace requant::detail
