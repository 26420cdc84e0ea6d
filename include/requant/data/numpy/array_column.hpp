// What a file holds of one input or label, for all its samples: an array, or a pickled list whose shapes may differ.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/data/numpy/pickled.hpp>
#include <requant/data/numpy/stored_array.hpp>

namespace requant::detail {

/// Whether a sample may be a string, which then becomes the bytes of its UTF-8.
enum class strings : std::uint8_t { refused, as_bytes };

REQUANT_LAZY tensor bytes_of(std::string_view words) {
  tensor bytes(dtype::uint8, {std::ssize(words)});
  std::ranges::copy(std::as_bytes(std::span(words)), bytes.bytes().begin());
  return bytes;
}

class array_column {
 public:
  REQUANT_LAZY explicit array_column(stored_array array) : array_(std::move(array)) {}
  REQUANT_LAZY array_column(std::vector<pickled> rows, strings words) : rows_(std::move(rows)), words_(words) {}

  REQUANT_LAZY static array_column of(const pickled& whole, strings words) {
    return whole.is_list() ? array_column(whole.items(), words) : array_column(whole.stored());
  }

  REQUANT_LAZY static array_column of(tensor whole) {
    const auto held = share(std::move(whole));
    return array_column(
        stored_array(std::make_unique<held_bytes>(held->bytes(), held), {held->type(), held->extents()}));
  }

  /// The number of samples, and then the shape of the first.
  REQUANT_LAZY shape extents() {
    if (array_) return array_->extents();
    shape all = rows_.empty() ? shape{} : sample(0).extents();
    all.insert(all.begin(), std::ssize(rows_));
    return all;
  }

  /// Whether the samples make one array, which `whole` gives.
  REQUANT_LAZY bool is_stacked() const {
    return array_ || (pickled::can_stack(rows_) && (rows_.empty() || !rows_.front().is_string()));
  }

  REQUANT_LAZY tensor whole() { return array_ ? array_->whole() : pickled::stack(rows_); }

  REQUANT_LAZY tensor sample(std::size_t index) {
    if (array_) return array_->sample(index);
    require(index < rows_.size(), "has no sample ", index);
    const pickled& row = rows_[index];
    return words_ == strings::as_bytes && row.is_string() ? bytes_of(row.string()) : row.numbers();
  }

 private:
  std::optional<stored_array> array_;
  std::vector<pickled> rows_;
  strings words_ = strings::refused;
};

}  // namespace requant::detail
