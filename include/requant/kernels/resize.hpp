// Linear and cubic resizing of codes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/table/pooling.ipp>

#include <requant/kernels/resize_passes.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// There is at least one pass. Each half of `scratch` can hold x, and the result of any pass.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void resize(std::span<const resize_pass> passes, const resizing& how, std::span<const storage_t<In>> x,
            std::span<storage_t<Out>> y, std::span<std::int32_t> scratch) noexcept {
  REQUANT_ASSERT(!passes.empty() && x.size() == passes.front().around.size());
  REQUANT_ASSERT(y.size() == passes.back().output_size());
  constexpr auto all = detail::filled_section<detail::resize_kernels, Arch>();
  constexpr detail::resize_kernels without_floats{nullptr, all.blend_fixed, all.to_fixed, all.to_codes};
  const std::size_t half = scratch.size() / 2;
  detail::resize_codes(without_floats, passes, how, detail::source_of(x), detail::target_of(y),
                       {scratch.first(half), scratch.last(half)});
}

}  // namespace requant::kernels::inline REQUANT_TARGET
