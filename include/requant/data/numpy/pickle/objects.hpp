// What a Python pickle may hold here: numbers, strings, lists, dictionaries and arrays.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/limits.hpp>
#include <requant/data/numpy/header.hpp>
#include <requant/graph/tensor.hpp>

namespace requant::detail::pickle {

enum class kind : std::uint8_t {
  none,
  number,
  string,  ///< also bytes
  list,    ///< also a tuple, and an array of objects or of strings
  dictionary,
  array,  ///< also a NumPy scalar
  // These only lead to the others.
  global,
  element_type,
  unfilled_array
};

/// The position of an object in its heap. References may be shared, and may form a loop until `check_tree` has run.
using reference = std::size_t;

struct object {
  kind is = kind::none;
  dtype type = dtype::int64;  ///< of a number or an array
  bool is_big_endian = false;
  bool is_fortran_order = false;
  std::uint64_t bits = 0;          ///< of a number
  std::string_view bytes{};        ///< of a string or an array; the name of a global or of an element type
  shape extents{};                 ///< of an array
  std::vector<reference> items{};  ///< of a list; of a dictionary, each key and then its value
};

/// The objects of one pickle. The elements of its arrays stay in the file.
class heap {
 public:
  /// `lender` keeps `file` alive.
  REQUANT_LAZY heap(std::string_view file, std::shared_ptr<const void> lender)
      : file_(file), lender_(std::move(lender)), most_parts_(max_nodes + parts_per_byte * std::uint64_t{file.size()}) {}

  std::string_view file() const noexcept { return file_; }
  object& operator[](reference position) { return objects_[position]; }
  const object& operator[](reference position) const { return objects_[position]; }

  REQUANT_LAZY reference add(object made) {
    spend(1 + made.items.size());
    require_memory(objects_.size() + 1, sizeof(object), "the pickle's list of objects");
    objects_.push_back(std::move(made));
    return objects_.size() - 1;
  }

  /// A copy that lasts as long as the heap, for bytes that are not in the file as they are needed.
  REQUANT_LAZY std::string_view keep(std::string_view bytes) {
    spend(bytes.size());
    tensor& copy = kept_.emplace_back(dtype::uint8, shape{std::ssize(bytes)});
    char* const first = reinterpret_cast<char*>(copy.bytes().data());
    std::ranges::copy(bytes, first);
    return {first, bytes.size()};
  }

  /// Counts objects, references and copied bytes before they are made, since a few bytes can ask for very many.
  REQUANT_LAZY void spend(std::uint64_t parts) {
    require_parts(parts);
    require_parts(parts_ += parts);
  }

  /// After this, a walk from `root` that follows every reference is short, and ends in data.
  REQUANT_LAZY void check_tree(reference root) const {
    std::vector<subtree> measured(objects_.size());
    measure(root, 0, measured);
  }

 private:
  static constexpr std::uint64_t parts_per_byte = 4;

  struct subtree {
    std::uint64_t parts = 0;  ///< 0 until it is measured
    std::size_t height = 0;
  };

  REQUANT_LAZY void require_parts(std::uint64_t parts) const {
    require(parts <= most_parts_, "with shared objects counted each time, the pickle is past the limit of ",
            most_parts_, " parts");
  }

  REQUANT_LAZY subtree measure(reference position, std::size_t depth, std::vector<subtree>& measured) const {
    subtree found = measured[position];
    require(depth + found.height <= max_nesting, "the pickle holds itself, or nests deeper than the limit of ",
            max_nesting);
    if (found.parts > 0) return found;
    require(objects_[position].is < kind::global, "the pickle holds a class, a function or a type, which is not data");
    found.parts = 1;
    for (const reference item : objects_[position].items) {
      const subtree inner = measure(item, depth + 1, measured);
      found = {found.parts + inner.parts, std::max(found.height, inner.height + 1)};
      require_parts(found.parts);
    }
    return measured[position] = found;
  }

  std::string_view file_;
  std::shared_ptr<const void> lender_;
  std::uint64_t most_parts_;
  std::uint64_t parts_ = 0;
  std::deque<object> objects_;  ///< which never moves one
  std::deque<tensor> kept_;
};

}  // namespace requant::detail::pickle
