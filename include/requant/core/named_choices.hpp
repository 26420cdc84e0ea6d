// Arithmetics and instruction sets by the names that `to_string` gives them.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/core/error.hpp>
#include <requant/core/isa.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY std::size_t position_of_name(std::string_view name, std::span<const std::string_view> names) {
  for (std::size_t position = 0; position < names.size(); ++position) {
    if (names[position] == name) return position;
  }
  fail("'", name, "' is not one of ", std::vector(names.begin(), names.end()));
}

}  // namespace detail

/// The error for an unknown name lists the known ones.
REQUANT_LAZY arithmetic_kind arithmetic_called(std::string_view name) {
  return static_cast<arithmetic_kind>(detail::position_of_name(name, detail::arithmetic_names));
}

/// Any set that has a name, whether or not this build and this CPU can use it.
REQUANT_LAZY isa isa_called(std::string_view name) {
  return static_cast<isa>(detail::position_of_name(name, detail::isa_names));
}

}  // namespace requant
