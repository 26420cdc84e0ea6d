// Sums, products, conversions and normalisations of arrays of wide numbers. They keep 28 bits.
#pragma once

#include <cstddef>
#include <span>

#include <requant/kernels/table/wide.ipp>
#include <requant/kernels/wide_rows.hpp>
#include <requant/quant/affine.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// y[i] = a[i] + b[i], and likewise the next two. y may be an input.
template <architecture Arch = best_arch>
void wide_add(std::span<const wide_real> a, std::span<const wide_real> b, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().add;
  loop(a.data(), b.data(), y.data(), y.size());
}

template <architecture Arch = best_arch>
void wide_subtract(std::span<const wide_real> a, std::span<const wide_real> b, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().subtract;
  loop(a.data(), b.data(), y.data(), y.size());
}

template <architecture Arch = best_arch>
void wide_multiply(std::span<const wide_real> a, std::span<const wide_real> b, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().multiply;
  loop(a.data(), b.data(), y.data(), y.size());
}

/// y[i] = clamp(round(x[i] / scale) + zero_point), ties to even.
template <quantized_type Out, architecture Arch = best_arch>
void wide_quantize(std::span<const wide_real> x, affine map, std::span<storage_t<Out>> y,
                   code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().quantize;
  loop(x.data(), 1 / wide_real(map.scale), {map.zero_point, codes}, detail::target_of(y), y.size());
}

/// y[i] = (x[i] - zero_point) * scale
template <quantized_type In, architecture Arch = best_arch>
void wide_dequantize(std::span<const storage_t<In>> x, affine map, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().dequantize;
  loop(detail::source_of(x), map.zero_point, map.scale, y.data(), y.size());
}

/// Softmax, or its logarithm, of rows of `length`.
struct wide_softmax_rows {
  std::size_t length = 1;
  bool gives_logarithm = false;

  /// `keep` is empty, or as long as x. Where it is false a score is ignored.
  void operator()(std::span<const wide_real> x, std::span<wide_real> y,
                  std::span<const bool> keep = {}) const noexcept {
    for (std::size_t first = 0; first < x.size(); first += length) {
      wide_softmax(x.subspan(first, length), keep.empty() ? nullptr : &keep[first], gives_logarithm,
                   y.subspan(first, length));
    }
  }
};

/// x has any number of items. `scale` has a number for each channel, and so has `bias` unless it is empty.
template <architecture Arch = best_arch>
void wide_normalise(const normalisation_shape& geometry, std::span<const wide_real> x, std::span<const wide_real> scale,
                    std::span<const wide_real> bias, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && x.size() % geometry.item_size() == 0 && scale.size() == geometry.channels);
  constexpr auto normalise_row = detail::filled_section<detail::wide_kernels, Arch>().normalise_row;
  detail::normalise_wide_items(normalise_row, geometry, x, scale, bias, y.data());
}

}  // namespace requant::kernels::inline REQUANT_TARGET
