// Bounds on the numbers that a layer states, so that no arithmetic on them overflows and no table is too large.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <requant/compass/ir/document.hpp>
#include <requant/core/limits.hpp>

namespace requant::detail::compass {

REQUANT_LAZY std::int64_t integer_within(const layer& source, std::string_view key, code_range allowed) {
  const std::int64_t number = source.integer(key);
  require(allowed.contains(number), "'", key, "' cannot be ", number);
  return number;
}

/// An attribute that counts something, and so is at least `least` and cannot overflow a product with an extent.
REQUANT_LAZY std::int64_t count_of(const layer& source, std::string_view key, std::int64_t least = 1) {
  return integer_within(source, key, {least, std::int64_t{1} << 24});
}

/// What to add to a stored number to take the zero point `key` off it.
REQUANT_LAZY std::int64_t offset_of_zero_point(const layer& source, std::string_view key) {
  return -integer_within(source, key, qint<33>::codes);
}

/// Comes before a rule lists something for each element of a declared shape. A tensor checks its own size.
REQUANT_LAZY void require_table(const shape& extents) {
  constexpr std::size_t bytes_for_each = 32;  // the list as it grows, and the constant that is made of it
  require_memory(element_count(extents), bytes_for_each, text("a table of shape ", extents));
}

}  // namespace requant::detail::compass
