// Codes have no NaN. A quantized model would take one for zero and give a plausible result, so it is refused.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include <requant/graph/graph.hpp>
#include <requant/ops/logic/family.hpp>

namespace requant::detail {

/// Whether a model rounds to codes, and does not look for NaN itself beforehand.
inline bool loses_nan(const graph& model) {
  const auto is_codes = [](const value& held) { return held.quantized && !held.constant; };
  const auto tests_floats = [&](const node& current) {
    return current.is<ops::is_nan>() && current.has_input(0) && !model.values[current.inputs[0]].quantized;
  };
  return std::ranges::any_of(model.values, is_codes) && std::ranges::none_of(model.nodes, tests_floats);
}

/// Whether any element's magnitude, as bits, lies above that of infinity. Whole blocks are vectorised even at -O2.
template <class Bits>
bool exceeds_infinity(std::span<const std::byte> elements, Bits infinity) noexcept {
  constexpr Bits magnitude = std::numeric_limits<Bits>::max();
  constexpr std::size_t block = 64 * sizeof(Bits);
  Bits margins = 0;
  const auto add = [&](std::size_t first, std::size_t bytes) {
    for (std::size_t offset = 0; offset < bytes; offset += sizeof(Bits)) {
      Bits bits = 0;
      std::memcpy(&bits, &elements[first + offset], sizeof(Bits));
      margins |= static_cast<Bits>(infinity - (bits & magnitude));
    }
  };
  std::size_t done = 0;
  for (; done + block <= elements.size(); done += block) {
    add(done, block);
  }
  add(done, elements.size() - done);
  return margins < 0;
}

inline bool holds_nan(dtype type, std::span<const std::byte> elements) noexcept {
  if (type == dtype::float32) return exceeds_infinity<std::int32_t>(elements, 0x7F80'0000);
  if (type == dtype::float64) return exceeds_infinity<std::int64_t>(elements, 0x7FF0'0000'0000'0000);
  if (type == dtype::float16) return exceeds_infinity<std::int16_t>(elements, 0x7C00);
  return type == dtype::bfloat16 && exceeds_infinity<std::int16_t>(elements, 0x7F80);
}

inline void refuse_nan(const graph& model, std::size_t input, std::span<const std::byte> elements) {
  const value& declared = model.values[model.inputs[input]];
  require(!holds_nan(declared.type, elements), "input '", declared.name,
          "' holds NaN, which a quantized model cannot take");
}

}  // namespace requant::detail
