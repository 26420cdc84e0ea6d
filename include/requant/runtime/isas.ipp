// The sets that `kernels_for` has by the compiler's flags. The compiled library has its own definition.
#pragma once

#include <array>
#include <span>

#include <requant/runtime/isas.hpp>
#include <requant/simd/arch.hpp>

namespace requant {

REQUANT_API std::span<const isa> available_isas() {
  static constexpr std::array sets{best_arch::name, isa::scalar};
  return std::span(sets).last(best_arch::name == isa::scalar ? 1 : 2);
}

}  // namespace requant
