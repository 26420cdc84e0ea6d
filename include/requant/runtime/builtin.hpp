// The registry of all the library's operators.
#pragma once

#include <requant/runtime/registry.hpp>

#ifdef REQUANT_PRECOMPILED_OPERATORS

namespace requant {

/// The program defines this in a source file of its own, and so compiles the operators once.
const registry& builtin_operators();

}  // namespace requant

#else

#include <requant/ops/builtin.hpp>
#include <requant/runtime/register.hpp>

namespace requant::inline REQUANT_TARGET {

/// A template, so that only a source file that calls it compiles the operators.
template <class Families = ops::builtin_families>
const registry& builtin_operators() {
  static const registry operators = [] {
    registry all;
    boost::hana::for_each(Families{}, [&](const auto& members) { register_family(all, members); });
    return all;
  }();
  return operators;
}

}  // namespace requant::inline REQUANT_TARGET

#endif
