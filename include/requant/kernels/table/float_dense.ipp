// Fills the section of float_dense.hpp.
#pragma once

#include <requant/kernels/float_convolution.hpp>
#include <requant/kernels/table/float_dense.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(float_dense_kernels& section) noexcept {
  using convolution = kernels::float_convolution<Arch>;
  section.choose = [](const convolution_shape& geometry, float_clamp limits) noexcept {
    const convolution kernel(geometry, limits.min, limits.max);
    const auto pack = [](const kernel_state& state, const float_weights& weights, auto packed) noexcept {
      state.as<convolution>().pack(weights, packed);
    };
    const auto run = [](const kernel_state& state, std::size_t task, auto x, auto packed, auto y,
                        auto scratch) noexcept { state.as<convolution>().run(task, x, packed, y, scratch); };
    return float_layer{
        kernel_state(kernel), kernel.packed_size(), kernel.scratch_size(), kernel.tasks(), geometry.terms(), pack, run};
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(float_dense_kernels)
