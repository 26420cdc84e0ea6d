// Fills the sections of conversion.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/code_blocks.hpp>
#include <requant/kernels/lookup.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/kernels/requantize.hpp>
#include <requant/kernels/table/conversion.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(quantize_kernels& section) noexcept {
  section.quantize = [](const float* x, affine map, code_range codes, code_target y, std::size_t count) noexcept {
    visit_quantized(y.type, [&]<class Out>(Out) {
      kernels::quantize<Out, Arch>({x, count}, map, {y.as<storage_t<Out>>(), count}, codes);
    });
  };
}

template <class Arch>
constexpr void fill_section(dequantize_kernels& section) noexcept {
  section.dequantize = [](code_source x, affine map, float* y, std::size_t count) noexcept {
    const auto convert = [&]<class In>(In) {
      kernels::dequantize<In, Arch>({x.as<storage_t<In>>(), count}, map, {y, count});
    };
    if (x.type == dtype::int32) return convert(qint<32>{});
    if (x.type == dtype::int64) return convert(qint<48>{});
    visit_quantized(x.type, convert);
  };
}

template <class Arch>
constexpr void fill_section(requantize_kernels& section) noexcept {
  section.requantize = [](code_source x, std::int32_t zero_point, multiplier scale, rounding mode, output_codes output,
                          code_target y, std::size_t count) noexcept {
    // Only the default rounding is worth a loop for every pair of types.
    if (mode == rounding::ties_up) {
      return visit_quantized(x.type, [&]<class In>(In) {
        visit_quantized(y.type, [&]<class Out>(Out) {
          rescale_all<rounding::ties_up, Arch>(x.as<storage_t<In>>(), zero_point, scale, output, y.as<storage_t<Out>>(),
                                               count);
        });
      });
    }
    value_block block;
    for_each_block(count, [&](std::size_t first, std::size_t length) {
      const std::span<std::int32_t> values(block.data(), length);
      widen_block<Arch>(x + first, zero_point, values);
      rescale_block<Arch>(values, scale, mode);
      encode_block<Arch>(values, output, y + first);
    });
  };
}

template <class Arch>
constexpr void fill_section(lookup_kernels& section) noexcept {
  section.direct = [](code_source x, const direct_table& table, code_target y, std::size_t count) noexcept {
    // Entries are only copied, so their sign makes no difference.
    const auto look_up = [&]<class In, class Out>(In, Out) {
      const direct_view<storage_t<Out>> view{{static_cast<const storage_t<Out>*>(table.entries), table.size},
                                             table.first};
      kernels::lookup<In, Out, Arch>({x.as<storage_t<In>>(), count}, view, {y.as<storage_t<Out>>(), count});
    };
    visit_quantized(x.type,
                    [&](auto in) { size_of(y.type) == 1 ? look_up(in, quint<8>{}) : look_up(in, quint<16>{}); });
  };
  section.interpolated = [](code_source x, const interpolated_view& table, code_target y, std::size_t count) noexcept {
    visit_quantized(x.type, [&]<class In>(In) {
      visit_quantized(y.type, [&]<class Out>(Out) {
        kernels::lookup<In, Out, Arch>({x.as<storage_t<In>>(), count}, table, {y.as<storage_t<Out>>(), count});
      });
    });
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(quantize_kernels)
REQUANT_EXPORT_SECTION(dequantize_kernels)
REQUANT_EXPORT_SECTION(requantize_kernels)
REQUANT_EXPORT_SECTION(lookup_kernels)
