// Lookup tables that own their entries and can be compile-time constants.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/core/qint.hpp>
#include <requant/quant/affine.hpp>
#include <requant/quant/table_fill.hpp>
#include <requant/quant/table_view.hpp>

namespace requant {

/// A real function from codes of `In` to codes of `Out`. With an entry for each input code, the default up to 8 bits,
/// it is direct and exact. With 2^n + 1 entries it is interpolated.
///
///     constexpr lookup_table<qint<8>, quint<8>> sigmoid(math::sigmoid, {.scale = 1.0F / 16}, {.scale = 1.0F / 256});
template <quantized_type In, quantized_type Out, std::size_t Size = In::bits <= 8 ? 1 << In::bits : 513>
class lookup_table {
 public:
  static constexpr bool is_direct = Size == std::size_t{1} << In::bits;
  static_assert(is_direct || interpolated_view::allows(Size, In::codes),
                "a table has an entry for each input code, or 2^n + 1 entries for an n from 2 to the input's width");

  /// `form` matters only to an interpolated table.
  template <real_function Function>
  constexpr lookup_table(const Function& function, affine in, affine out, table_form form = table_form::centred)
      : in_(in), out_(out), form_(form) {
    if constexpr (is_direct) {
      fill_direct_table(function, {in, In::codes}, {out, Out::codes}, std::span<entry>(entries_));
    } else {
      fill_interpolated_table(function, {in, In::codes}, {out, Out::codes}, entries_, form);
    }
  }

  /// A `direct_view` or an `interpolated_view`, valid as long as this table.
  constexpr auto view() const noexcept {
    if constexpr (is_direct) {
      return direct_view<entry>{entries_, static_cast<std::int32_t>(In::codes.min)};
    } else {
      return interpolated_view::of(entries_, In::codes, Out::codes, form_);
    }
  }

  constexpr storage_t<Out> operator()(storage_t<In> code) const noexcept {
    return static_cast<storage_t<Out>>(view()(code));
  }

  /// The greatest distance from the unrounded `function`, in output codes.
  template <real_function Function>
  constexpr double worst_error(const Function& function) const {
    return requant::worst_error(view(), function, {in_, In::codes}, {out_, Out::codes});
  }

 private:
  using entry = std::conditional_t<is_direct, storage_t<Out>, std::int16_t>;

  std::array<entry, Size> entries_{};
  affine in_;
  affine out_;
  table_form form_;
};

}  // namespace requant
