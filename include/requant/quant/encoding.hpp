// All that a kernel needs to know of a tensor with one scale.
#pragma once

#include <requant/core/qint.hpp>
#include <requant/quant/affine.hpp>

namespace requant {

/// The codes that a tensor may hold, and the real numbers that they stand for.
struct encoding {
  affine map;
  code_range codes;

  friend constexpr bool operator==(const encoding&, const encoding&) = default;
};

}  // namespace requant
