// The samples of several arrays, as they are stored.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <requant/data/numpy/array_file.hpp>
#include <requant/graph/data_source.hpp>

namespace requant::detail {

/// Sample i is slice i of each array.
REQUANT_LAZY class array_slices final : public data_source {
 public:
  /// Takes an array to one whose leading axis counts samples.
  using arrangement = std::function<array_column(array_column)>;

  explicit array_slices(std::string title) : name_(std::move(title)) {}

  void add(array_column array, std::string place) {
    within(place, [&] {
      const shape extents = array.extents();
      require(!extents.empty(), "the shape [] has no axis 0 to count samples");
      const auto count = static_cast<std::size_t>(extents.front());
      require(count > 0, "holds no samples");
      require(columns_.empty() || count == size_, "holds ", count, " samples, but the arrays before it ", size_);
      size_ = count;
    });
    columns_.push_back({std::move(array), std::move(place)});
  }

  /// Adds the arrays called `wanted` if the file has all of those, and else `otherwise`.
  void add_all(const array_file& file, const std::vector<std::string>& wanted,
               const std::vector<std::string>& otherwise, const arrangement& arrange = std::identity{}) {
    const auto position = [&](const std::string& array) {
      return static_cast<std::size_t>(std::ranges::find(file.names(), array) - file.names().begin());
    };
    const auto is_stored = [&](const std::string& array) { return position(array) < file.names().size(); };
    for (const std::string& array : !wanted.empty() && std::ranges::all_of(wanted, is_stored) ? wanted : otherwise) {
      const std::string place = file.place(position(array));
      array_column stored = file.open(position(array));
      add(within(place, [&] { return arrange(std::move(stored)); }), place);
    }
  }

  std::string name() const override { return name_; }
  std::size_t size() const override { return size_; }

  std::vector<tensor> sample(std::size_t index) override {
    std::vector<tensor> slices;
    for (column& each : columns_) {
      slices.push_back(within(each.place, [&] { return each.array.sample(index); }));
    }
    return slices;
  }

 private:
  struct column {
    array_column array;
    std::string place;
  };

  std::string name_;
  std::vector<column> columns_;
  std::size_t size_ = 0;
};

}  // namespace requant::detail
