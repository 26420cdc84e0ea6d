// Fills the section of float_dense.hpp.
#pragma once

#include <requant/kernels/float_convolution.hpp>
#include <requant/kernels/table/float_dense.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
float_layer float_layer_of(const convolution_shape& geometry, float_clamp limits, bool keeps_scalar_bits) noexcept {
  using convolution = kernels::float_convolution<Arch>;
  convolution kernel(geometry, limits.min, limits.max);
  if (keeps_scalar_bits) kernel.keep_scalar_bits();
  const auto pack = [](const kernel_state& state, const float_weights& weights, auto packed) noexcept {
    state.as<convolution>().pack(weights, packed);
  };
  const auto run = [](const kernel_state& state, std::size_t task, auto x, auto packed, auto y, auto scratch) noexcept {
    state.as<convolution>().run(task, x, packed, y, scratch);
  };
  return {
      kernel_state(kernel), kernel.packed_size(), kernel.scratch_size(), kernel.tasks(), geometry.terms(), pack, run};
}

template <class Arch>
constexpr void fill_section(float_dense_kernels& section) noexcept {
  section.choose = [](const convolution_shape& geometry, float_clamp limits) noexcept {
    return float_layer_of<Arch>(geometry, limits, false);
  };
  section.choose_with_scalar_bits = [](const convolution_shape& geometry, float_clamp limits) noexcept {
    return float_layer_of<Arch>(geometry, limits, true);
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(float_dense_kernels)
