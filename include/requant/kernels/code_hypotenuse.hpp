// The length of a vector of two codes, in the manner of code_functions.hpp.
#pragma once

#include <cstdint>

#include <requant/kernels/hypotenuse.hpp>

namespace requant::functions::inline REQUANT_TARGET {

/// sqrt(a^2 + b^2), from steps to steps.
class code_hypotenuse {
 public:
  constexpr code_hypotenuse(const affine& a, const affine& b, const affine& y) noexcept
      : scales_(detail::hypotenuse_parameters::of(a, b, y)) {}

  std::int32_t operator()(std::int32_t a, std::int32_t b) const noexcept { return detail::hypotenuse(a, b, scales_); }

 private:
  detail::hypotenuse_parameters scales_;
};

}  // namespace requant::functions::inline REQUANT_TARGET
