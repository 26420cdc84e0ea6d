// Multipliers that a node states, where a model's file leaves no choice, in place of those that its scales imply.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>
#include <requant/core/shape.hpp>
#include <requant/graph/attributes.hpp>

namespace requant::detail {

/// Multiplier i is mantissas[i] / 2^shifts[i]. The operator says what each one is for.
struct stated_multipliers {
  shape mantissas;
  shape shifts;

  void fields(auto& visit) {
    visit("mantissas", mantissas);
    visit("shifts", shifts);
  }

  REQUANT_LAZY static stated_multipliers of(const std::vector<multiplier>& scales) {
    stated_multipliers stated;
    for (const multiplier& scale : scales) {
      stated.mantissas.push_back(scale.mantissa);
      stated.shifts.push_back(scale.shift);
    }
    return stated;
  }

  bool empty() const noexcept { return mantissas.empty() && shifts.empty(); }

  /// `count` multipliers. One that stands alone serves for all.
  REQUANT_LAZY std::vector<multiplier> spread(std::size_t count) const {
    require(mantissas.size() == shifts.size() && (mantissas.size() == 1 || mantissas.size() == count), "expected ",
            count, " multipliers but found ", mantissas.size(), " mantissas and ", shifts.size(), " shifts");
    std::vector<multiplier> scales;
    for (std::size_t i = 0; i < count; ++i) {
      const std::int64_t mantissa = mantissas[i % mantissas.size()];
      const std::int64_t shift = shifts[i % shifts.size()];
      require(0 <= mantissa && qint<32>::codes.contains(mantissa) && -31 <= shift && shift <= 63, "the multiplier ",
              mantissa, " / 2^", shift, " is out of range");
      scales.push_back({static_cast<std::int32_t>(mantissa), static_cast<std::int32_t>(shift)});
    }
    return scales;
  }
};

}  // namespace requant::detail
