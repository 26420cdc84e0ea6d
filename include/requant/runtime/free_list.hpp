// The unused stretches of an arena that has no end.
#pragma once

#include <cstddef>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include <requant/core/error.hpp>

namespace requant::detail {

class free_list {
 public:
  REQUANT_LAZY free_list() { add(0, std::numeric_limits<std::size_t>::max()); }

  /// Takes the start of the smallest stretch that is long enough, and gives its offset.
  REQUANT_LAZY std::size_t take(std::size_t bytes) {
    const auto found = by_length_.lower_bound({bytes, 0});
    require(found != by_length_.end(), "the tensors do not fit the address space");
    const auto [length, offset] = *found;
    remove(offset);
    add(offset + bytes, length - bytes);
    return offset;
  }

  /// Joins the stretch to its free neighbours.
  REQUANT_LAZY void give_back(std::size_t offset, std::size_t bytes) {
    if (bytes == 0) return;
    if (lengths_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (const auto next = lengths_.lower_bound(offset); next != lengths_.begin()) {
      const auto [earlier, length] = *std::prev(next);
      if (earlier + length == offset) {
        bytes += remove(earlier);
        offset = earlier;
      }
    }
    add(offset, bytes);
  }

 private:
  REQUANT_LAZY void add(std::size_t offset, std::size_t length) {
    if (length == 0) return;
    lengths_.emplace(offset, length);
    by_length_.emplace(length, offset);
  }

  /// Gives the length of the stretch.
  REQUANT_LAZY std::size_t remove(std::size_t offset) {
    const std::size_t length = lengths_.extract(offset).mapped();
    by_length_.erase({length, offset});
    return length;
  }

  std::map<std::size_t, std::size_t> lengths_;               ///< by offset
  std::set<std::pair<std::size_t, std::size_t>> by_length_;  ///< a length, then its offset
};

}  // namespace requant::detail
