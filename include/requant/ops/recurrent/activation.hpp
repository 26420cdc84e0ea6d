// The functions that a recurrent cell may apply to its gates.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/core/error.hpp>

namespace requant::detail {

struct gate_activation {
  enum class function : std::uint8_t {
    sigmoid,
    tanh,
    relu,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
    clip,      ///< from alpha to beta
    sign_bit,  ///< 1 below zero, and else 0
  };

  /// Each function is two straight lines through zero plus a bounded bend, which is all that needs a table.
  struct outline {
    double slope_below;
    double slope_above;
    double reach;   ///< the bend is flat, or nearly so, beyond +-reach
    double height;  ///< and stays within +-height
  };

  function kind = function::sigmoid;
  double alpha = 0;
  double beta = 0;

  double operator()(double x) const {
    switch (kind) {
      case function::sigmoid: return 1 / (1 + std::exp(-x));
      case function::tanh: return std::tanh(x);
      case function::relu: return std::max(x, 0.0);
      case function::affine: return alpha * x + beta;
      case function::leaky_relu: return x < 0 ? alpha * x : x;
      case function::thresholded_relu: return x > alpha ? x : 0;
      case function::scaled_tanh: return alpha * std::tanh(beta * x);
      case function::hard_sigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
      case function::elu: return x < 0 ? alpha * std::expm1(x) : x;
      case function::softsign: return x / (1 + std::abs(x));
      case function::clip: return std::min(std::max(x, alpha), beta);
      case function::sign_bit: return x < 0 ? 1 : 0;
      default: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    }
  }

  REQUANT_LAZY outline outlined() const noexcept {
    switch (kind) {
      case function::sigmoid: return {0, 0, 16, 1};
      case function::tanh: return {0, 0, 8, 1};
      case function::relu: return {0, 1, 1, 0};
      case function::affine: return {alpha, alpha, 1, std::abs(beta)};
      case function::leaky_relu: return {alpha, 1, 1, 0};
      case function::thresholded_relu: return {0, 1, 2 * std::abs(alpha), std::abs(alpha)};
      case function::scaled_tanh: return {0, 0, 8 / std::abs(beta), std::abs(alpha)};
      case function::hard_sigmoid: return {0, 0, (1 + std::abs(beta)) / std::abs(alpha), 1};
      case function::elu: return {0, 1, 16, std::abs(alpha)};
      case function::softsign: return {0, 0, 64, 1};
      case function::clip: return {0, 0, 1, std::max(-alpha, beta)};
      case function::sign_bit: return {0, 0, 1, 1};
      default: return {0, 1, 16, 1};
    }
  }

  REQUANT_LAZY double bend(double x) const {
    return (*this)(x)-x * (x < 0 ? outlined().slope_below : outlined().slope_above);
  }

  /// Whether every value is within [-1, 1].
  bool is_squashing() const noexcept {
    const outline form = outlined();
    return form.slope_below == 0 && form.slope_above == 0 && form.height <= 1;
  }
};

/// The functions that `names` name. Each that has parameters takes the next of `alphas` and `betas`, if any is left.
REQUANT_LAZY std::vector<gate_activation> parse_activations(std::span<const std::string> names,
                                                            std::span<const float> alphas,
                                                            std::span<const float> betas) {
  using enum gate_activation::function;
  struct spelling {
    std::string_view name;
    int parameters;
    gate_activation defaults;
  };
  constexpr auto spellings = std::to_array<spelling>({
      {"Sigmoid", 0, {sigmoid}},
      {"Tanh", 0, {tanh}},
      {"Relu", 0, {relu}},
      {"Affine", 2, {affine, 1, 0}},
      {"LeakyRelu", 1, {leaky_relu, 0.01}},
      {"ThresholdedRelu", 1, {thresholded_relu, 1}},
      {"ScaledTanh", 2, {scaled_tanh, 1, 1}},
      {"HardSigmoid", 2, {hard_sigmoid, 0.2, 0.5}},
      {"Elu", 1, {elu, 1}},
      {"Softsign", 0, {softsign}},
      {"Softplus", 0, {softplus}},
      {"Clip", 2, {clip, -1, 1}},
      {"SignBit", 0, {sign_bit}},
  });
  const auto take = [](std::span<const float>& numbers, double& parameter) {
    if (numbers.empty()) return;
    require(std::isfinite(numbers.front()), "an activation's parameter is ", numbers.front());
    parameter = numbers.front();
    numbers = numbers.subspan(1);
  };
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };

  std::vector<gate_activation> activations;
  for (const std::string& name : names) {
    const auto matches = [&](const spelling& known) { return std::ranges::equal(name, known.name, {}, lower, lower); };
    // NOLINTNEXTLINE(readability-qualified-auto): an array's iterator is not a pointer in every library
    const auto found = std::ranges::find_if(spellings, matches);
    require(found != spellings.end(), "attribute 'activations' has the unknown function '", name, "'");
    gate_activation& added = activations.emplace_back(found->defaults);
    if (found->parameters > 0) take(alphas, added.alpha);
    if (found->parameters > 1) take(betas, added.beta);
  }
  return activations;
}

}  // namespace requant::detail
