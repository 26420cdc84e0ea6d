// The header of a .npy array: a signature, a version, a length, and a Python dictionary as text.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <requant/core/dtype.hpp>
#include <requant/core/error.hpp>
#include <requant/core/shape.hpp>

namespace requant::detail {

static_assert(std::endian::native == std::endian::little,
              "the NumPy formats are read and written on little-endian CPUs");

inline constexpr std::string_view npy_signature = "\x93NUMPY";

inline constexpr auto npy_type_codes = std::to_array<std::pair<std::string_view, dtype>>({
    {"f2", dtype::float16},
    {"f4", dtype::float32},
    {"f8", dtype::float64},
    {"i1", dtype::int8},
    {"i2", dtype::int16},
    {"i4", dtype::int32},
    {"i8", dtype::int64},
    {"u1", dtype::uint8},
    {"u2", dtype::uint16},
    {"u4", dtype::uint32},
    {"u8", dtype::uint64},
    {"b1", dtype::boolean},
});

struct npy_header {
  dtype type = dtype::float32;
  shape extents;
  bool is_big_endian = false;
  bool is_fortran_order = false;
};

REQUANT_LAZY std::string_view without_leading(std::string_view characters, std::string_view unwanted) noexcept {
  return characters.substr(std::min(characters.size(), characters.find_first_not_of(unwanted)));
}

/// The text from the value of `key` to the end of the dictionary.
REQUANT_LAZY std::string_view npy_field(std::string_view dictionary, std::string_view key) {
  const std::size_t position = dictionary.find(key);
  require(position != std::string_view::npos, "the header has no '", key, "'");
  return without_leading(dictionary.substr(position + key.size()), "'\": ");
}

/// `code` is what follows the byte order in a type string: "f4" of "<f4".
REQUANT_LAZY dtype parse_npy_type(std::string_view code) {
  for (const auto& [known, type] : npy_type_codes) {
    if (code == known) return type;
  }
  switch (code.empty() ? '\0' : code.front()) {
    case 'U':
    case 'S': fail("holds strings, not numbers");
    case 'c': fail("holds complex numbers, not real ones");
    case 'f': fail("holds long doubles, whose layout differs between CPUs; save them as float64");
    case '[': fail("holds records with named fields, not plain numbers");
    default: fail("holds elements of the NumPy type '", code.substr(0, 16), "', not numbers");
  }
}

REQUANT_LAZY shape parse_npy_shape(std::string_view tuple) {
  require(tuple.starts_with('('), "the header's shape is not a tuple");
  shape extents;
  // Python 2 wrote an L after a long integer.
  for (tuple = without_leading(tuple, "( "); !tuple.starts_with(')'); tuple = without_leading(tuple, "L, ")) {
    std::int64_t extent = 0;
    const auto [end, problem] = std::from_chars(tuple.data(), tuple.data() + tuple.size(), extent);
    require(problem == std::errc{} && extent >= 0, "the header's shape is not a tuple of sizes");
    require(extents.size() <= max_rank, "the array has more than ", max_rank + 1, " axes");
    extents.push_back(extent);
    tuple.remove_prefix(static_cast<std::size_t>(end - tuple.data()));
  }
  return extents;
}

/// A header's fields, whatever its elements are.
struct npy_description {
  std::string_view type_code;
  shape extents;
  bool is_big_endian = false;
  bool is_fortran_order = false;
};

REQUANT_LAZY std::string_view npy_type_code(std::string_view dictionary) {
  const std::string_view code = without_leading(npy_field(dictionary, "descr"), "<>|=");
  return code.substr(0, code.find_first_of("'\""));
}

REQUANT_LAZY npy_description describe_npy(std::string_view dictionary) {
  const std::string_view order = npy_field(dictionary, "fortran_order");
  require(order.starts_with("True") || order.starts_with("False"), "the header's fortran_order is not True or False");
  return {npy_type_code(dictionary), parse_npy_shape(npy_field(dictionary, "shape")),
          npy_field(dictionary, "descr").starts_with('>'), order.starts_with("True")};
}

REQUANT_LAZY npy_header parse_npy_dictionary(std::string_view dictionary) {
  const dtype type = parse_npy_type(npy_type_code(dictionary));
  npy_description described = describe_npy(dictionary);
  return {type, std::move(described.extents), described.is_big_endian, described.is_fortran_order};
}

/// A whole version 1.0 header for a row-major, little-endian array, padded as NumPy pads it to a multiple of 64 bytes.
REQUANT_LAZY std::string format_npy_header(dtype type, const shape& extents) {
  const auto* entry = std::ranges::find(npy_type_codes, type, &std::pair<std::string_view, dtype>::second);
  require(entry != npy_type_codes.end(), "NumPy has no type ", type);
  std::string tuple;
  for (const std::int64_t extent : extents) {
    tuple += text(tuple.empty() ? "" : ", ", extent);
  }
  std::string dictionary = text("{'descr': '", size_of(type) == 1 ? "|" : "<", entry->first,
                                "', 'fortran_order': False, 'shape': (", tuple, extents.size() == 1 ? ",), }" : "), }");
  constexpr std::size_t prefix_size = npy_signature.size() + 4;
  dictionary.append(63 - (prefix_size + dictionary.size()) % 64, ' ').push_back('\n');
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(dictionary.size() & 0xFF),
                                               static_cast<char>(dictionary.size() >> 8)};
  return text(npy_signature, std::string_view(version_and_length.data(), version_and_length.size()), dictionary);
}

}  // namespace requant::detail
