// The registry of all the library's operators.
#pragma once

#include <requant/core/config.hpp>
#include <requant/runtime/registry.hpp>

namespace requant {

#if defined(REQUANT_HAND_PICKED_OPERATORS) && defined(REQUANT_SEPARATE_COMPILATION)

/// Refused where a call is compiled. GCC would instantiate a template in the default argument of a plain function.
#if __has_cpp_attribute(gnu::error)
[[gnu::error("with REQUANT_HAND_PICKED_OPERATORS, pass a registry of your own")]]
#endif
const registry& builtin_operators();

#elif defined(REQUANT_HAND_PICKED_OPERATORS)

/// Refused where it is called. It is not deleted, since declarations name it as a default argument.
template <bool IsAvailable = false>
const registry& builtin_operators() {
  static_assert(IsAvailable, "with REQUANT_HAND_PICKED_OPERATORS, pass a registry of your own");
  detail::fail("there are no built-in operators");
}

#else

/// In a header-only build, only a source file that calls it compiles the operators. For that, a function that has it as
/// a default argument must be a template: REQUANT_API or REQUANT_LAZY.
REQUANT_API const registry& builtin_operators();

#endif

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/builtin.ipp>
#endif
