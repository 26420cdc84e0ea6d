// The conversions that let one form of an operator serve many types.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/convert.hpp>
#include <requant/graph/frame.hpp>

namespace requant::detail {

/// An operand that its step sees in another type than the stored one, in scratch memory.
struct staging {
  std::size_t index = 0;  ///< among the node's inputs or outputs
  dtype stored = dtype::float32;
  dtype seen = dtype::float32;
  std::size_t scratch_offset = 0;
  std::size_t count = 0;
  bool is_centered = false;  ///< seen as int32 codes less the zero point
  std::int32_t zero_point = 0;
  code_range codes{};

  REQUANT_LAZY std::span<std::byte> in(std::byte* scratch) const noexcept {
    return {scratch + scratch_offset, count * size_of(seen)};
  }

  REQUANT_LAZY void load(const std::byte* source, std::span<std::byte> staged) const noexcept {
    convert_elements(stored, source, seen, staged.data(), count);
    if (!is_centered) return;
    if (stored == dtype::int32) return center_wide(as_elements<std::int32_t>(staged));
    for (std::int32_t& code : as_elements<std::int32_t>(staged)) {
      code -= zero_point;
    }
  }

  REQUANT_LAZY void store(std::span<std::byte> staged, std::byte* target) const noexcept {
    if (is_centered) {
      for (std::int32_t& code : as_elements<std::int32_t>(staged)) {
        code = static_cast<std::int32_t>(codes.clamp(std::int64_t{code} + zero_point));
      }
    }
    convert_elements(seen, staged.data(), stored, target, count);
  }

 private:
  /// Nothing keeps the elements within their codes, and with 32 bits there is no room to spare.
  REQUANT_LAZY void center_wide(std::span<std::int32_t> elements) const noexcept {
    for (std::int32_t& code : elements) {
      code = saturate<qint<32>>(codes.clamp(code) - zero_point);
    }
  }
};

}  // namespace requant::detail
