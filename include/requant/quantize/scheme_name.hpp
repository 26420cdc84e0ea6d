// Schemes for whole models, by name: "w8a8", "w4a16", "w4b32a8", "fp8", ...
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include <requant/core/error.hpp>
#include <requant/core/spelling.hpp>
#include <requant/quant/arithmetic.hpp>
#include <requant/quant/scheme.hpp>

namespace requant::detail {

/// The activation scheme of an arithmetic at another width. Above 8 bits codes are signed, and for a target symmetric.
constexpr scheme activations_at(int bits, arithmetic_kind arithmetic) noexcept {
  scheme chosen = rules_of(arithmetic).activations;
  chosen.bits = bits;
  if (bits > 8) chosen.is_signed = true;
  if (bits > 8 && arithmetic != arithmetic_kind::exact) chosen.balance = symmetry::restricted;
  return chosen;
}

/// Floating-point formats for the operands of products.
struct simulated_scheme {
  std::string_view name;
  std::string_view weights;
  std::string_view activations;
  std::size_t block_size = 0;  ///< of the weights; 0 for a whole output channel
};

inline constexpr auto simulated_schemes = std::to_array<simulated_scheme>({{"fp8", "e4m3", "e4m3"},
                                                                           {"fp8-e5m2", "e5m2", "e5m2"},
                                                                           {"fp4", "e2m1", "e2m1", 32},
                                                                           {"fp4-fp8", "e2m1", "e4m3", 32}});

struct model_scheme {
  scheme weights{};
  scheme activations{};
  std::optional<simulated_scheme> simulated{};  ///< if set, it stands in place of the two above
};

/// Takes a letter and a positive number off the front of `rest`. It is 0 if the letter is not there, and -1 if the
/// number is not.
REQUANT_LAZY int take_width(std::string_view& rest, char letter) {
  int number = 0;
  if (!rest.starts_with(letter)) return number;
  rest.remove_prefix(std::from_chars(rest.data() + 1, rest.data() + rest.size(), number).ptr - rest.data());
  return number > 0 ? number : -1;
}

/// Reads the name of a simulated scheme, "wWaA" or "wWbBaA": weights of W bits, in blocks of B where they can be, and
/// activations of A bits.
REQUANT_LAZY model_scheme parse_scheme(std::string name, arithmetic_kind arithmetic = arithmetic_kind::exact) {
  name = spelling::lower(name);
  for (const simulated_scheme& simulated : simulated_schemes) {
    if (name == simulated.name) return {.simulated = simulated};
  }
  std::string_view rest = name;
  const int weight_bits = take_width(rest, 'w');
  const int block_size = take_width(rest, 'b');
  const int activation_bits = take_width(rest, 'a');
  require(rest.empty() && weight_bits != 0 && activation_bits != 0 && block_size >= 0, "the scheme '", name,
          "' is not of the form w8a8, w4a16 or w4b32a8, nor fp8, fp8-e5m2, fp4 or fp4-fp8");
  require(std::min(weight_bits, activation_bits) >= 2 && std::max(weight_bits, activation_bits) <= 16, "the scheme '",
          name, "' has a width outside 2 to 16 bits");
  require(block_size == 0 || weight_bits <= 8, "the scheme '", name, "' has blocks of weights wider than 8 bits");

  scheme weights = rules_of(arithmetic).weights;
  weights.bits = weight_bits;
  weights.block_size = block_size;
  if (block_size > 0) weights.scales = granularity::per_block;
  return {weights, activations_at(activation_bits, arithmetic)};
}

}  // namespace requant::detail
