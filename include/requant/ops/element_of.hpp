// From a side of a signature to the type that its loop reads or writes.
#pragma once

#include <cstdint>
#include <type_traits>

#include <requant/graph/operator.hpp>

namespace requant::detail {

template <class Pattern>
struct pattern_element {
  using type = Pattern;
};

template <>
struct pattern_element<centered> {
  using type = std::int32_t;
};

template <quantized_type Q>
struct pattern_element<Q> {
  using type = storage_t<Q>;
};

template <class Pattern>
using element_of = typename pattern_element<Pattern>::type;

/// Wide numbers have the order of the integers that store them, so what only compares needs no loop of its own.
template <class Pattern>
using ranked_as = std::conditional_t<std::is_same_v<Pattern, wide_real>, std::int64_t, Pattern>;

}  // namespace requant::detail
