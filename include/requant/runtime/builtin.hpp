// The registry of all the library's operators.
#pragma once

#include <requant/core/config.hpp>
#include <requant/runtime/registry.hpp>

namespace requant {

#ifdef REQUANT_HAND_PICKED_OPERATORS

/// Refused where it is called. It is not deleted, since declarations name it as a default argument.
template <bool IsAvailable = false>
const registry& builtin_operators() {
  static_assert(IsAvailable, "with REQUANT_HAND_PICKED_OPERATORS, pass a registry of your own");
  detail::fail("there are no built-in operators");
}

#else

/// In a header-only build, only a source file that calls it compiles the operators.
REQUANT_API const registry& builtin_operators();

#endif

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/builtin.ipp>
#endif
