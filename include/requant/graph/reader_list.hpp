// The nodes that read one value.
#pragma once

#include <algorithm>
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

  REQUANT_LAZY void add(node* reader) {
    if (index_) index_->emplace(reader, nodes_.size());
    nodes_.push_back(reader);
  }

  /// Removes the first entry of `reader`, which must have one. The last entry takes its place.
  REQUANT_LAZY void remove(node* reader) {
    const std::size_t position = find(reader);
    const std::size_t last = nodes_.size() - 1;
    if (index_) {
      index_->erase({reader, position});
      if (index_->erase({nodes_[last], last}) > 0) index_->emplace(nodes_[last], position);
    }
    nodes_[position] = nodes_[last];
    nodes_.pop_back();
  }

 private:
  using positions = std::set<std::pair<node*, std::size_t>>;

  REQUANT_LAZY std::size_t find(node* reader) {
    constexpr std::size_t longest_scanned = 64;
    if (!index_ && nodes_.size() > longest_scanned) {
      index_ = std::make_unique<positions>();
      for (std::size_t position = 0; position < nodes_.size(); ++position) {
        index_->emplace(nodes_[position], position);
      }
    }
    if (index_) return index_->lower_bound({reader, 0})->second;
    return static_cast<std::size_t>(std::ranges::find(nodes_, reader) - nodes_.begin());
  }

  std::vector<node*> nodes_;
  std::unique_ptr<positions> index_;
};

}  // namespace requant::detail
