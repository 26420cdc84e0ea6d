// What `quantize` gives, and what a report is made from.
#pragma once

#include <string>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant {

/// What rounding one layer's output does to that output, were all before it exact.
struct layer_damage {
  std::string name{};
  std::string op{};
  double sqnr_db = 0;
  int bits = 0;
};

struct quantize_result {
  graph model{};

  /// Of all outputs together against the float model's, on calibration samples; NaN if there were none. For an output
  /// of indices or booleans, the scores that feed it count.
  double sqnr_db = 0;

  std::vector<layer_damage> layers{};   ///< the worst first
  std::vector<std::string> notes{};     ///< what was done beyond the scheme
  std::vector<std::string> warnings{};  ///< why the result may not serve

  /// The float model as it was when it was rounded: optimised, and with its channels rescaled if that was done. Its
  /// values have the names of the integer model's.
  graph reference{};
};

}  // namespace requant
