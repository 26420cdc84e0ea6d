// Changes to the list of a value's readers.
#pragma once

#include <algorithm>

#include <requant/graph/reader_list.hpp>

namespace requant::detail {

REQUANT_API void reader_list::add(node* reader) {
  if (index_) index_->emplace(reader, nodes_.size());
  nodes_.push_back(reader);
}

REQUANT_API void reader_list::remove(node* reader) {
  const std::size_t position = find(reader);
  const std::size_t last = nodes_.size() - 1;
  if (index_) {
    index_->erase({reader, position});
    if (index_->erase({nodes_[last], last}) > 0) index_->emplace(nodes_[last], position);
  }
  nodes_[position] = nodes_[last];
  nodes_.pop_back();
}

REQUANT_API std::size_t reader_list::find(node* reader) {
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

}  // namespace requant::detail
