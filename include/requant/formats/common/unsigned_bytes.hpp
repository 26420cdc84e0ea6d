// Codes of int8 as uint8, for the runtimes that prefer those.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

/// The same numbers in uint8.
REQUANT_LAZY value as_unsigned_bytes(value held) {
  constexpr std::int32_t half = 128;
  held.type = dtype::uint8;
  held.quantized->codes = {held.quantized->codes.min + half, held.quantized->codes.max + half};
  std::ranges::for_each(held.quantized->maps, [](affine& map) { map.zero_point += half; });
  if (!held.constant) return held;
  tensor codes(dtype::uint8, held.constant->extents());
  std::ranges::transform(held.constant->values<std::int8_t>(), codes.values<std::uint8_t>().begin(),
                         [](std::int8_t code) { return static_cast<std::uint8_t>(code + half); });
  held.constant = share(std::move(codes));
  return held;
}

}  // namespace requant::detail
