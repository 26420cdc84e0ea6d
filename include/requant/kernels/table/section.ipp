// The tables of the compiler's flags: the best set, and `scalar`. The compiled library has its own definition.
#pragma once

#include <requant/kernels/table/section.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail {

template <class Section>
const Section& kernels_for(isa set) noexcept {
  static constexpr auto best = filled_section<Section, best_arch>();
  static constexpr auto plain = filled_section<Section, scalar>();
  return set == isa::scalar ? plain : best;
}

}  // namespace requant::detail
