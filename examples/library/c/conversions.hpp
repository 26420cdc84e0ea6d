// Between the structs of the C interface and the library's types.
#pragma once

#include <requant/requant.h>

#include <cstddef>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

#include <requant/graph/graph.hpp>

#include "cli/commands.hpp"
#include "errors.hpp"

namespace c_interface {

/// `first` is the argument called `name`, and may be null only if there are no items.
template <class Item>
std::span<Item> items_at(Item* first, std::size_t count, std::string_view name) {
  return {count == 0 ? first : required(first, name), count};
}

inline std::span<const std::byte> bytes_at(const void* first, std::size_t count, std::string_view name) {
  return items_at(static_cast<const std::byte*>(first), count, name);
}

inline std::span<std::byte> bytes_at(void* first, std::size_t count, std::string_view name) {
  return items_at(static_cast<std::byte*>(first), count, name);
}

cli::arguments arguments_from(cli::call job, const char* const* options);
requant::dtype dtype_from(std::int32_t type);
requant::shape shape_from(const requant_shape& given);

/// It refers to `extents`.
requant_shape view_of(const requant::shape& extents);

/// Descriptions of inputs or of outputs, with the names and shapes that they point to.
class tensor_infos {
 public:
  tensor_infos() = default;
  tensor_infos(const tensor_infos&) = delete;
  tensor_infos& operator=(const tensor_infos&) = delete;

  void add(requant::value described);

  std::size_t size() const noexcept { return infos_.size(); }
  const requant_tensor_info* at(std::size_t index) const noexcept { return index < size() ? &infos_[index] : nullptr; }

 private:
  std::deque<requant::value> values_;
  std::vector<requant_tensor_info> infos_;
};

}  // namespace c_interface
