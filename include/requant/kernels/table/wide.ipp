// Fills the section of wide.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/code_blocks.hpp>
#include <requant/kernels/table/wide.hpp>
#include <requant/kernels/wide_numbers.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(wide_kernels& section) noexcept {
  section.add = add_wide<false>;
  section.subtract = add_wide<true>;
  section.multiply = multiply_wide;
  section.quantize = [](const wide_real* x, wide_real steps_in_one, output_codes output, code_target y,
                        std::size_t count) noexcept {
    value_block block;
    for_each_block(count, [&](std::size_t first, std::size_t length) {
      count_steps(x + first, steps_in_one, block.data(), length);
      encode_block<Arch>({block.data(), length}, output, y + first);
    });
  };
  section.dequantize = [](code_source x, std::int32_t zero_point, wide_real scale, wide_real* y,
                          std::size_t count) noexcept {
    value_block block;
    for_each_block(count, [&](std::size_t first, std::size_t length) {
      widen_block<Arch>(x + first, zero_point, {block.data(), length});
      widen_steps(block.data(), scale, y + first, length);
    });
  };
  section.normalise_row = normalise_wide_row;
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(wide_kernels)
