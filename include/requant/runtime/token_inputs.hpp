// The inputs of a language model that follow from how many tokens it has seen.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

// The names that Hugging Face's exporters give them.
inline constexpr std::string_view usual_mask_name = "attention_mask";
inline constexpr std::string_view usual_positions_name = "position_ids";

/// One run of a model with a cache.
struct token_counts {
  std::int64_t batch = 1;
  std::int64_t past = 0;
  std::int64_t added = 0;

  /// [batch, length]: zeros, and then a one for each past and added token.
  REQUANT_LAZY tensor mask(dtype type, std::int64_t length) const {
    return rows_of(type, length, [&](std::int64_t i) { return i >= length - past - added ? 1 : 0; });
  }

  /// [batch, added]
  REQUANT_LAZY tensor positions(dtype type) const {
    return rows_of(type, added, [&](std::int64_t i) { return past + i; });
  }

 private:
  template <class Element>
  tensor rows_of(dtype type, std::int64_t length, const Element& element) const {
    tensor numbers(dtype::int64, {batch, length});
    std::int64_t index = 0;
    for (std::int64_t& number : numbers.values<std::int64_t>()) {
      number = element(index++ % length);
    }
    return converted(numbers, type);
  }
};

}  // namespace requant::detail
