// A scatter in which each update joins the element that it lands on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include <requant/kernels/gather.hpp>
#include <requant/quant/encoding.hpp>
#include <requant/quant/rounding.hpp>

namespace requant {

enum class scatter_reduction : std::uint8_t { none, add, mul, max, min, mean };

namespace kernels::inline REQUANT_TARGET {

/// `Number` is double, or int64 for codes and plain integers. A mean of plain integers is rounded down, and one of
/// codes to the nearest.
template <class Number>
class reducing_scatter {
 public:
  constexpr explicit reducing_scatter(scatter_reduction reduction) noexcept : reduction_(reduction) {}

  /// For data, updates and results that share these codes.
  constexpr reducing_scatter(scatter_reduction reduction, const encoding& shared) noexcept
      : reduction_(reduction),
        codes_(shared.codes),
        zero_point_(shared.map.zero_point),
        step_(multiplier::nearest(shared.map.scale)) {}

  /// y arrives as the data. `counts` is working memory, as long as y.
  template <class Indices>
  [[nodiscard]] kernel_fault operator()(const Indices& how, std::span<const std::int64_t> indices,
                                        std::span<const Number> updates, std::span<Number> y,
                                        std::span<std::int64_t> counts) const noexcept {
    std::ranges::transform(y, y.begin(), [this](Number element) { return centred(element); });
    std::ranges::fill(counts, 1);
    const std::size_t length = how.run_length();
    const kernel_fault fault = how.for_each(indices, [&](std::size_t run, std::size_t position) {
      for (std::size_t i = 0; i < length; ++i) {
        y[position * length + i] = combine(y[position * length + i], centred(updates[run * length + i]));
        ++counts[position * length + i];
      }
    });
    std::ranges::transform(y, counts, y.begin(), [this](Number sum, std::int64_t count) { return finish(sum, count); });
    return fault;
  }

 private:
  Number centred(Number element) const noexcept { return element - static_cast<Number>(zero_point_); }

  Number combine(Number a, Number b) const noexcept {
    using wrapping = std::conditional_t<std::is_integral_v<Number>, std::uint64_t, Number>;
    if constexpr (std::is_integral_v<Number>) {
      if (codes_ && reduction_ == scatter_reduction::mul) return detail::rescale(a * b, step_, rounding::ties_up);
    }
    switch (reduction_) {
      case scatter_reduction::none: return b;
      case scatter_reduction::mul: return static_cast<Number>(static_cast<wrapping>(a) * static_cast<wrapping>(b));
      case scatter_reduction::max: return std::max(a, b);
      case scatter_reduction::min: return std::min(a, b);
      default: return static_cast<Number>(static_cast<wrapping>(a) + static_cast<wrapping>(b));
    }
  }

  Number finish(Number result, std::int64_t count) const noexcept {
    if (reduction_ != scatter_reduction::mean) count = 1;
    if constexpr (std::is_integral_v<Number>) {
      if (codes_) result += count / 2;
      result = result / count - (result % count < 0 ? 1 : 0);
      return codes_ ? codes_->clamp(result + zero_point_) : result;
    } else {
      return result / static_cast<Number>(count);
    }
  }

  scatter_reduction reduction_;
  std::optional<code_range> codes_;
  std::int64_t zero_point_ = 0;
  multiplier step_;  ///< what a code stands for
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
