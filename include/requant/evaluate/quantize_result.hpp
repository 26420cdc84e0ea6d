// What `quantize` gives, and what a report is made from.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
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

/// How near an output is to the float model's. docs/quantizing.md has the measure.
struct output_accuracy {
  std::string name{};
  double sqnr_db = 0;
  std::optional<double> other_lengths_db{};  ///< on longer and shorter inputs, if an axis is symbolic
};

/// A setting that was tried on the samples, and that helped.
struct measured_advice {
  std::string layer{};
  std::string setting{};  ///< as `layer_settings_called` takes it
  double sqnr_db = 0;     ///< what `quantize_result::sqnr_db` becomes with it
};

namespace detail {

/// A setting as an option of the command, quoted for a shell.
REQUANT_LAZY std::string layer_option(std::string_view setting) {
  std::string option = "--layer '";
  for (const char letter : setting) {
    option += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return option + "'";
}

}  // namespace detail

struct quantize_result {
  graph model{};

  /// That of the worst of `outputs`; NaN if there were no samples to judge on.
  double sqnr_db = 0;

  std::vector<layer_damage> layers{};   ///< the worst first
  std::vector<std::string> notes{};     ///< what was done beyond the scheme
  std::vector<std::string> warnings{};  ///< why the result may not serve

  /// The float model as it was when it was rounded: optimised, and with its channels rescaled if that was done. Its
  /// values have the names of the integer model's.
  graph reference{};

  std::vector<output_accuracy> outputs{};
  std::size_t judged_samples = 0;
  bool were_held_aside = false;  ///< whether those samples had no part in the ranges and weights that were judged
  std::vector<measured_advice> advice{};  ///< only with `quantize_options::measures_advice`
};

}  // namespace requant
