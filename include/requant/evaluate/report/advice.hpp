// Telling from a layer's measured errors which setting would help it.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <requant/evaluate/layer_comparison.hpp>

namespace requant::detail {

/// The sources of a layer's own error, each as noise over signal.
struct error_sources {
  double total = 0;
  double clipping = 0;  ///< of the output
  double rounding = 0;  ///< of the output
  double weights = 0;   ///< what rounding did to them
  double input = 0;     ///< what rounding did to the coarsest input, before the layer
  std::string input_layer{};
  int input_bits = 16;

  REQUANT_LAZY static error_sources of(const layer_comparison& compared) {
    const double signal = compared.accumulated.signal;
    return {compared.own.ratio(), noise_meter{signal, compared.clipping_noise}.ratio(),
            noise_meter{signal, compared.rounding_noise}.ratio()};
  }

  /// What was wrong with the result before it was rounded.
  double operands() const noexcept { return std::max(total - clipping - rounding, 0.0); }
};

/// An option of the command, quoted for a shell.
REQUANT_LAZY std::string layer_option(std::string_view layer, std::string_view setting) {
  std::string option = "--layer '";
  for (const char letter : layer) {
    option += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return text(option, "=", setting, "'");
}

REQUANT_LAZY std::string advice_for(std::string_view layer, const error_sources& errors, int activation_bits,
                                    int weight_bits) {
  constexpr double negligible = 1e-5;  // 50 dB
  const auto wider = [](int bits) { return bits < 8 ? 8 : 16; };
  if (errors.total < negligible) return {};
  if (errors.clipping > std::max(errors.rounding, errors.operands())) {
    return "Its output is clipped: try --calibration extrema, or more samples";
  }
  if (errors.rounding >= errors.operands() && activation_bits < 16) {
    return "Its output's steps are coarse: try " + layer_option(layer, text("a", wider(activation_bits)));
  }
  // A sum of products magnifies the noise of both its operands about alike.
  if (weight_bits > 0 && weight_bits < 16 && errors.weights > errors.input) {
    return "Its weights' steps are coarse: try --refine gptq, or " + layer_option(layer, text("w", wider(weight_bits)));
  }
  if (errors.input_layer.empty() || errors.input_bits >= 16) return {};
  return "Its input's steps are coarse: try " + layer_option(errors.input_layer, text("a", wider(errors.input_bits)));
}

}  // namespace requant::detail
