// The few Python functions that a pickle of arrays names. None is called: each is read as the data that it would make.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/spelling.hpp>
#include <requant/data/numpy/pickle/objects.hpp>
#include <requant/data/numpy/zip.hpp>

namespace requant::detail::pickle {

inline constexpr auto known_globals = std::to_array<std::string_view>(
    {"numpy.ndarray", "numpy.dtype", "numpy.core.multiarray._reconstruct", "numpy.core.multiarray.scalar",
     "numpy.core.numeric._frombuffer", "collections.OrderedDict", "_codecs.encode", "__builtin__.bytes"});

REQUANT_LAZY object global_called(std::string_view module, std::string_view name) {
  constexpr std::size_t longest_name = 100;
  constexpr std::string_view numpy_2 = "numpy._core.";
  std::string written = text(module.substr(0, longest_name), ".", name.substr(0, longest_name));
  const std::string as_numpy_1 =
      written.starts_with(numpy_2) ? "numpy.core." + written.substr(numpy_2.size()) : written;
  const auto* const found = std::ranges::find(known_globals, as_numpy_1);
  std::ranges::replace_if(written, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  require(found != known_globals.end(), "the pickle asks for Python's '", written,
          "', which is never run; only numbers, strings, lists, dictionaries and NumPy arrays are read");
  return {.is = kind::global, .bytes = *found};
}

REQUANT_LAZY const object& expect(const heap& objects, reference position, kind wanted) {
  require(objects[position].is == wanted, "the pickle is damaged: an object is of the wrong kind");
  return objects[position];
}

REQUANT_LAZY void append_utf8(std::string& words, std::uint32_t code) {
  require(code <= 0x10FFFF, "a string holds the number ", code, ", which is no character");
  if (code < 0x80) return words.push_back(static_cast<char>(code));
  const int following = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  words.push_back(static_cast<char>((0xFF80U >> following) | (code >> (6 * following))));
  for (int rest = following; rest-- > 0;) {
    words.push_back(static_cast<char>(0x80 | ((code >> (6 * rest)) & 0x3F)));
  }
}

/// Protocol 2 has no bytes, so Python 3 writes each as a character of Latin-1, in UTF-8.
REQUANT_LAZY std::string bytes_of_latin1(std::string_view words) {
  std::string bytes;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const auto first = static_cast<unsigned char>(words[i]);
    require(first < 0x80 || ((first & 0xFE) == 0xC2 && i + 1 < words.size()), "the pickle's bytes are damaged");
    bytes.push_back(static_cast<char>(first < 0x80 ? first : (first << 6) | (words[++i] & 0x3F)));
  }
  return bytes;
}

/// Row-major `items` as lists within lists.
REQUANT_LAZY object nested(heap& objects, std::span<const reference> items, std::span<const std::int64_t> extents) {
  if (extents.empty()) {
    objects.spend(objects[items.front()].items.size());
    return objects[items.front()];
  }
  const auto count = static_cast<std::size_t>(extents.front());
  objects.spend(count);
  if (extents.size() == 1) return {.is = kind::list, .items = {items.begin(), items.end()}};
  object rows{.is = kind::list};
  for (std::size_t row = 0; row < count; ++row) {
    const std::size_t size = items.size() / count;
    rows.items.push_back(objects.add(nested(objects, items.subspan(row * size, size), extents.subspan(1))));
  }
  return rows;
}

/// An array of the type "S5", of five bytes, or "U5", of five 32-bit characters. Nulls fill what a string leaves.
REQUANT_LAZY object strings_of(heap& objects, const object& type, const shape& extents, std::string_view bytes) {
  const std::size_t unit = type.bytes.starts_with('U') ? 4 : 1;
  const std::size_t width = unit * static_cast<std::size_t>(spelling::number_within(type.bytes.substr(1), 0, 1 << 24));
  const std::size_t count = element_count(extents);
  require(std::uint64_t{count} * width == bytes.size(), bytes.size(), " bytes are not strings of shape ", extents);
  objects.spend(count + bytes.size());
  std::vector<reference> strings;
  for (std::size_t i = 0; i < count; ++i) {
    std::string words;
    for (std::size_t offset = i * width; offset < (i + 1) * width; offset += unit) {
      std::string letter(bytes.substr(offset, unit));
      if (type.is_big_endian) std::ranges::reverse(letter);
      unit == 1 ? words.push_back(letter[0]) : append_utf8(words, zip::field<std::uint32_t>(letter, 0));
    }
    words.erase(words.find_last_not_of('\0') + 1);
    strings.push_back(objects.add({.is = kind::string, .bytes = objects.keep(words)}));
  }
  return nested(objects, strings, extents);
}

/// `contents` are bytes, or a list if the elements are objects.
REQUANT_LAZY object array_of(heap& objects, const object& type, shape extents, bool is_fortran_order,
                             reference contents) {
  const std::size_t count = element_count(extents);
  if (type.bytes.starts_with('O')) {
    const std::vector<reference>& items = expect(objects, contents, kind::list).items;
    require(items.size() == count, items.size(), " objects do not fill the shape ", extents);
    return nested(objects, items, extents);
  }
  const std::string_view bytes = expect(objects, contents, kind::string).bytes;
  if (type.bytes.starts_with('U') || type.bytes.starts_with('S')) {
    require(!is_fortran_order || extents.size() < 2, "holds strings in Fortran order; save them in C's");
    return strings_of(objects, type, extents, bytes);
  }
  const dtype element = parse_npy_type(type.bytes.starts_with('V') ? "[" : type.bytes);
  require(count * size_of(element) == bytes.size(), bytes.size(), " bytes are not ", element, " of shape ", extents);
  return {kind::array, element, type.is_big_endian, is_fortran_order, 0, bytes, std::move(extents)};
}

REQUANT_LAZY shape shape_of(const heap& objects, reference tuple) {
  shape extents;
  for (const reference item : expect(objects, tuple, kind::list).items) {
    require(extents.size() < max_rank, "an array has more than ", max_rank, " axes");
    require(expect(objects, item, kind::number).type == dtype::int64, "an array's shape is not whole numbers");
    extents.push_back(static_cast<std::int64_t>(objects[item].bits));
  }
  return extents;
}

/// From protocol 5's (bytes, type, shape, order). The order "K" has a fifth argument, which permutes the axes.
REQUANT_LAZY object array_from_buffer(heap& objects, std::span<const reference> given) {
  const std::string_view order = expect(objects, given[3], kind::string).bytes;
  require(order == "C" || order == "F", "holds an array with permuted axes; save numpy.ascontiguousarray of it");
  return array_of(objects, expect(objects, given[1], kind::element_type), shape_of(objects, given[2]), order == "F",
                  given[0]);
}

/// Python 2 gives a list of pairs. Python 3 gives nothing, and sets the items afterwards.
REQUANT_LAZY object ordered_dictionary(heap& objects, std::span<const reference> given) {
  object made{.is = kind::dictionary};
  if (given.empty()) return made;
  for (const reference pair : expect(objects, given[0], kind::list).items) {
    const std::vector<reference>& both = expect(objects, pair, kind::list).items;
    require(both.size() == 2, "the pickle is damaged: a dictionary's item is not a pair");
    made.items.insert(made.items.end(), both.begin(), both.end());
  }
  return made;
}

/// What `function(*arguments)` stands for.
REQUANT_LAZY object result_of(heap& objects, reference function, reference arguments) {
  const std::string_view name = expect(objects, function, kind::global).bytes;
  const std::span<const reference> given = expect(objects, arguments, kind::list).items;
  const auto words = [&](std::size_t i) { return expect(objects, given[i], kind::string).bytes; };
  if (name.ends_with("._reconstruct")) return {.is = kind::unfilled_array};
  if (name.ends_with(".dtype") && !given.empty()) return {.is = kind::element_type, .bytes = words(0).substr(0, 16)};
  if (name.ends_with(".scalar") && given.size() == 2) {
    return array_of(objects, expect(objects, given[0], kind::element_type), {}, false, given[1]);
  }
  if (name.ends_with("._frombuffer") && given.size() >= 4) return array_from_buffer(objects, given);
  if (name.ends_with(".OrderedDict")) return ordered_dictionary(objects, given);
  if (name.ends_with(".bytes") && given.empty()) return {.is = kind::string};
  require(name.ends_with(".encode") && given.size() == 2 && words(1) == "latin1", "the pickle calls '", name,
          "' as NumPy never does");
  return {.is = kind::string, .bytes = objects.keep(bytes_of_latin1(words(0)))};
}

/// A type's state is (version, byte order, ...), and an array's (version, shape, type, is in Fortran order, contents).
REQUANT_LAZY void set_state(heap& objects, reference target, reference state) {
  const std::span<const reference> parts = expect(objects, state, kind::list).items;
  require(parts.size() >= 5, "the pickle is damaged: an object's state is cut short");
  if (objects[target].is == kind::element_type) {
    objects[target].is_big_endian = expect(objects, parts[1], kind::string).bytes == ">";
    return;
  }
  expect(objects, target, kind::unfilled_array);
  objects[target] = array_of(objects, expect(objects, parts[2], kind::element_type), shape_of(objects, parts[1]),
                             expect(objects, parts[3], kind::number).bits != 0, parts[4]);
}

}  // namespace requant::detail::pickle
