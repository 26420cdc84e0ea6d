// Extents as products of a number and of symbols, which stand for what is known only when a graph is planned.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

#include <requant/core/shape.hpp>

namespace requant::detail::symbolic {

/// factor * the product of the symbols.
struct extent {
  std::int64_t factor = 1;
  std::vector<std::size_t> symbols{};  ///< sorted; a square lists its symbol twice

  bool is_fixed() const noexcept { return symbols.empty(); }

  friend bool operator==(const extent&, const extent&) = default;
};

using extents = std::vector<extent>;

/// An element of a tensor that holds extents. Absent if nothing is known of it.
using element = std::optional<extent>;

REQUANT_LAZY bool are_fixed(const extents& all) { return std::ranges::all_of(all, &extent::is_fixed); }
inline bool is_number(const element& subject) noexcept { return subject && subject->is_fixed(); }

REQUANT_LAZY element product(const element& a, const element& b) {
  extent result;
  if (!a || !b || __builtin_mul_overflow(a->factor, b->factor, &result.factor)) return std::nullopt;
  if (a->symbols.size() + b->symbols.size() > max_rank) return std::nullopt;
  std::ranges::merge(a->symbols, b->symbols, std::back_inserter(result.symbols));
  return result;
}

REQUANT_LAZY element product(std::span<const extent> factors) {
  element result = extent{};
  for (const extent& next : factors) {
    result = product(result, next);
  }
  return result;
}

/// a / b, if that leaves no remainder whatever the symbols stand for.
REQUANT_LAZY element quotient(const element& a, const element& b) {
  if (!a || !b || b->factor <= 0 || a->factor % b->factor != 0) return std::nullopt;
  if (!std::ranges::includes(a->symbols, b->symbols)) return std::nullopt;
  extent result{a->factor / b->factor};
  std::ranges::set_difference(a->symbols, b->symbols, std::back_inserter(result.symbols));
  return result;
}

/// The symbols of one graph.
class symbol_table {
 public:
  /// A new symbol. `whole` is the extent of which it is a part, if it is one.
  REQUANT_LAZY extent add(const extent& whole = {}) {
    entries_.push_back({whole.symbols});
    return {1, {entries_.size() - 1}};
  }

  /// Notes that something is appended to an axis of this extent, or to a part of it.
  REQUANT_LAZY void note_joined(const extent& along) {
    for (std::vector<std::size_t> pending = along.symbols; !pending.empty();) {
      entry& next = entries_[pending.back()];
      pending.pop_back();
      if (!next.is_joined) pending.insert(pending.end(), next.wholes.begin(), next.wholes.end());
      next.is_joined = true;
    }
  }

  REQUANT_LAZY bool is_joined(const extent& along) const {
    return std::ranges::any_of(along.symbols, [&](std::size_t symbol) { return entries_[symbol].is_joined; });
  }

 private:
  struct entry {
    std::vector<std::size_t> wholes;
    bool is_joined = false;
  };

  std::vector<entry> entries_;
};

/// What holds of a value for inputs of every size.
struct fact {
  std::optional<extents> axes;                     ///< absent if even the rank is unknown
  std::optional<std::vector<element>> elements{};  ///< of a short list of integers
  bool follows_symbols = false;                    ///< its elements may change with the extents of the inputs
};

}  // namespace requant::detail::symbolic
