// Calibration data in which nothing varies: a placeholder, or a loader that went wrong. Its ranges would fit no input.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <requant/quantize/calibrate/observers.hpp>

namespace requant::detail {

/// Refuses data in which each input is one number throughout. Masks and booleans do not count.
REQUANT_LAZY void require_variation(data_source& data, const graph& model, std::span<const std::string> masks = {}) {
  std::vector<std::size_t> watched;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const value& input = model.values[model.inputs[i]];
    if (input.type != dtype::boolean && std::ranges::count(masks, input.name) == 0) watched.push_back(i);
  }
  std::vector<std::optional<double>> only_numbers(model.inputs.size());
  for (std::size_t index = 0; index < data.size() && !watched.empty(); ++index) {
    const std::vector<tensor> sample = checked_sample(data, index, model);
    for (const std::size_t i : watched) {
      for (const double number : to_vector<double>(sample[i])) {
        if (only_numbers[i].value_or(number) != number) return;
        only_numbers[i] = number;
      }
    }
  }
  std::string causes;
  for (const std::size_t i : watched) {
    if (!only_numbers[i]) continue;
    causes += text(causes.empty() ? "" : ", and ", "input '", model.values[model.inputs[i]].name, "' is always ",
                   static_cast<float>(*only_numbers[i]));
  }
  require(causes.empty(), data.name(), ": nothing varies: ", causes,
          "; calibrate on samples like those that the model will meet");
}

}  // namespace requant::detail
