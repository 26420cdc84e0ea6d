// The loops that convert elements.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include <requant/core/convert.hpp>

namespace requant::detail {

template <class To, class From>
void convert_each(const From* source, To* target, std::size_t count) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    target[i] = convert_element<To>(source[i]);
  }
}

/// Converts in blocks by way of `Wide`, which holds every source value, so that n types need 2n loops and not n * n.
template <class Wide>
void convert_through(dtype from, const std::byte* source, dtype to, std::byte* target, std::size_t count) noexcept {
  std::array<Wide, 256> storage;
  Wide* const block = storage.data();
  for (std::size_t first = 0; first < count; first += storage.size()) {
    const std::size_t length = std::min(storage.size(), count - first);
    visit_dtype(from, [&]<class From>(std::type_identity<From>) {
      convert_each(reinterpret_cast<const From*>(source) + first, block, length);
    });
    visit_dtype(to, [&]<class To>(std::type_identity<To>) {
      convert_each(block, reinterpret_cast<To*>(target) + first, length);
    });
  }
}

REQUANT_API void convert_elements(dtype from, const std::byte* source, dtype to, std::byte* target,
                                  std::size_t count) noexcept {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * size_of(to));
  } else if (from == dtype::wide || to == dtype::wide) {
    convert_through<wide_real>(from, source, to, target, count);
  } else if (is_floating(from) || is_floating(to)) {
    convert_through<double>(from, source, to, target, count);
  } else {
    convert_through<std::int64_t>(from, source, to, target, count);
  }
}

}  // namespace requant::detail
