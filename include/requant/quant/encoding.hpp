// All that a kernel needs to know of a tensor with one scale.
#pragma once

#include <requant/core/qint.hpp>
#include <requant/quant/affine.hpp>

namespace requant {
namespace detail {

/// A template, so that the default of `codes` is compiled only where somebody leaves them out.
template <class Codes>
struct basic_encoding {
  affine map;
  Codes codes = left_out();

  friend constexpr bool operator==(const basic_encoding&, const basic_encoding&) = default;

 private:
  static constexpr auto left_out() noexcept {
    static_assert(sizeof(Codes) == 0, "an encoding needs its codes, as in encoding{map, qint<8>::codes}");
    return Codes{};
  }
};

}  // namespace detail

/// The codes that a tensor may hold, and the real numbers that they stand for: `{map, codes}`.
using encoding = detail::basic_encoding<code_range>;

}  // namespace requant
