// The nodes that read one value.
#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant::detail {

/// A node may appear several times. A long list gets an index, so that removing all its entries is not quadratic.
class reader_list {
 public:
  std::span<node* const> nodes() const noexcept { return nodes_; }

  REQUANT_API void add(node* reader);

  /// Removes the first entry of `reader`, which must have one. The last entry takes its place.
  REQUANT_API void remove(node* reader);

 private:
  using positions = std::set<std::pair<node*, std::size_t>>;

  REQUANT_API std::size_t find(node* reader);

  std::vector<node*> nodes_;
  std::unique_ptr<positions> index_;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/graph/reader_list.ipp>
#endif
