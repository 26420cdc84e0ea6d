// From a side of a signature to the type that its loop reads or writes.
#pragma once

#include <cstdint>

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

}  // namespace requant::detail
