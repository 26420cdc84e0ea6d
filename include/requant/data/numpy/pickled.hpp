// An object of a pickle that has been read and checked, and the tensors that it stands for.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/some_names.hpp>
#include <requant/data/numpy/pickle/parser.hpp>
#include <requant/data/numpy/stored_array.hpp>

namespace requant::detail {

class pickled {
 public:
  /// `file` is a pickle or, from `start` on, the contents of a .npy array of objects or strings. `lender` keeps it
  /// alive.
  REQUANT_LAZY static pickled read(std::span<const std::byte> file, std::shared_ptr<const void> lender,
                                   const std::optional<npy_start>& start = {}) {
    const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
    const auto objects = std::make_shared<pickle::heap>(bytes, std::move(lender));
    const std::size_t offset = start ? start->size : 0;
    if (!start || start->holds_objects()) return {objects, pickle::parser<>(*objects, offset).parse()};
    const npy_description described = describe_npy(start->dictionary);
    const pickle::object type{.is_big_endian = described.is_big_endian, .bytes = described.type_code};
    const pickle::reference contents = objects->add({.is = pickle::kind::string, .bytes = bytes.substr(offset)});
    return {objects, objects->add(array_of(*objects, type, described.extents, described.is_fortran_order, contents))};
  }

  bool is_list() const { return self().is == pickle::kind::list; }
  bool is_dictionary() const { return self().is == pickle::kind::dictionary; }
  bool is_string() const { return self().is == pickle::kind::string; }

  REQUANT_LAZY std::string_view string() const {
    require(is_string(), "holds ", description(), " where a string is expected");
    return self().bytes;
  }

  /// Those of a list, or a dictionary's values.
  REQUANT_LAZY std::vector<pickled> items() const {
    require(is_list() || is_dictionary(), "holds ", description(), " where a list or a dictionary is expected");
    std::vector<pickled> found;
    const std::size_t step = is_list() ? 1 : 2;
    for (std::size_t i = step - 1; i < self().items.size(); i += step) {
      found.push_back(part(i));
    }
    return found;
  }

  /// A name for each of `items`: a string as it is, and an integer or a list's position as its digits.
  REQUANT_LAZY std::vector<std::string> keys() const {
    std::vector<std::string> names(items().size());
    for (std::size_t i = 0; i < names.size(); ++i) {
      names[i] = is_list() ? text(i) : part(2 * i).as_key();
    }
    return names;
  }

  REQUANT_LAZY pickled item(std::size_t index) const {
    const std::size_t position = is_dictionary() ? 2 * index + 1 : index;
    require(position < self().items.size(), "holds ", description(), " with no item ", index);
    return part(position);
  }

  /// A dictionary's value. `guess` is where it probably is.
  REQUANT_LAZY pickled at(std::string_view key, std::size_t guess = 0) const {
    require(is_dictionary(), "holds ", description(), " where a dictionary is expected");
    const std::size_t count = self().items.size() / 2;
    for (std::size_t step = 0; step < count; ++step) {
      const std::size_t index = (guess + step) % count;
      if (part(2 * index).as_key() == key) return item(index);
    }
    fail("has no '", key, "', only ", some_names(keys()));
  }

  /// The items of a list, or of a dictionary whose keys are 0, 1, 2 and so on, in that order.
  REQUANT_LAZY std::optional<std::vector<pickled>> numbered_items() const {
    if (!is_dictionary()) return is_list() ? std::optional(items()) : std::nullopt;
    std::vector<pickled> ordered = items();
    std::vector<bool> is_placed(ordered.size());
    for (std::size_t i = 0; i < ordered.size(); ++i) {
      const std::optional<std::int64_t> key = part(2 * i).as_integer();
      if (!key || *key < 0 || *key >= std::ssize(ordered)) return std::nullopt;
      const auto position = static_cast<std::size_t>(*key);
      if (is_placed[position]) return std::nullopt;
      is_placed[position] = true;
      ordered[position] = part(2 * i + 1);
    }
    return ordered;
  }

  /// Of a number or an array, whose elements stay where they are.
  REQUANT_LAZY stored_array stored() const {
    const pickle::object& leaf = self();
    require(is_leaf(), "holds ", description(), ", not numbers");
    const std::span<const std::byte> bytes = leaf.is == pickle::kind::array
                                                 ? std::as_bytes(std::span(leaf.bytes))
                                                 : std::as_bytes(std::span(&leaf.bits, 1)).first(size_of(leaf.type));
    return stored_array(std::make_unique<held_bytes>(bytes, objects_),
                        {leaf.type, leaf.extents, leaf.is_big_endian, leaf.is_fortran_order});
  }

  /// The tensor that numpy.array would make.
  REQUANT_LAZY tensor numbers() const { return is_list() ? stack(items()) : stored().whole(); }

  /// `rows`, which have one shape, along a new leading axis.
  REQUANT_LAZY static tensor stack(const std::vector<pickled>& rows) {
    const std::optional<layout> common = layout_of(rows);
    require(common.has_value(), "holds lists or arrays of unequal shapes, which do not make one array");
    tensor stacked(common->type, common->extents);
    std::span<std::byte> rest = stacked.bytes();
    for (const pickled& row : rows) {
      row.copy_to(rest, common->type);
    }
    return stacked;
  }

  /// Whether `rows` have one shape. What is not numbers is refused only when it is read.
  REQUANT_LAZY static bool can_stack(const std::vector<pickled>& rows) { return layout_of(rows).has_value(); }

 private:
  struct layout {
    dtype type;
    shape extents;
  };

  pickled(std::shared_ptr<const pickle::heap> objects, pickle::reference position) noexcept
      : objects_(std::move(objects)), position_(position) {}

  const pickle::object& self() const { return (*objects_)[position_]; }
  pickled part(std::size_t index) const { return {objects_, self().items[index]}; }
  bool is_leaf() const { return self().is == pickle::kind::number || self().is == pickle::kind::array; }

  const char* description() const {
    if (is_leaf()) return "numbers";
    if (is_string()) return "strings";
    if (is_list()) return "a list";
    return is_dictionary() ? "a dictionary" : "None";
  }

  REQUANT_LAZY std::optional<std::int64_t> as_integer() const {
    if (!is_leaf() || !self().extents.empty() || is_floating(self().type)) return std::nullopt;
    return to_vector<std::int64_t>(stored().whole()).front();
  }

  REQUANT_LAZY std::string as_key() const {
    constexpr std::size_t longest_key = 1024;
    if (const std::optional<std::int64_t> number = as_integer()) return text(*number);
    require(is_string(), "a dictionary's key is neither a string nor an integer");
    require(self().bytes.size() <= longest_key, "a dictionary's key is past the limit of ", longest_key, " bytes");
    return std::string(self().bytes);
  }

  REQUANT_LAZY static std::optional<layout> layout_of(const std::vector<pickled>& rows) {
    std::optional<layout> common;
    for (const pickled& row : rows) {
      const std::optional<layout> own =
          row.is_list() ? layout_of(row.items()) : layout{row.self().type, row.self().extents};
      if (!own || (common && common->extents != own->extents)) return std::nullopt;
      if (!common) common = own;
      if (common->type == own->type) continue;
      common->type = is_floating(common->type) || is_floating(own->type) ? dtype::float64 : dtype::int64;
    }
    layout stacked = common.value_or(layout{dtype::float64, {}});
    stacked.extents.insert(stacked.extents.begin(), std::ssize(rows));
    return stacked;
  }

  REQUANT_LAZY void copy_to(std::span<std::byte>& rest, dtype type) const {
    if (!is_list()) {
      const tensor elements = converted(stored().whole(), type);
      std::ranges::copy(elements.bytes(), rest.begin());
      rest = rest.subspan(elements.bytes().size());
      return;
    }
    for (const pickled& item : items()) {
      item.copy_to(rest, type);
    }
  }

  std::shared_ptr<const pickle::heap> objects_;
  pickle::reference position_;
};

}  // namespace requant::detail
