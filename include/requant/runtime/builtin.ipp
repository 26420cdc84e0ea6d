// The definition of `builtin_operators`. The compiled library has its own, which spreads the families over files.
#pragma once

#ifndef REQUANT_HAND_PICKED_OPERATORS

#include <requant/ops/builtin.hpp>
#include <requant/ops/definitions.hpp>
#include <requant/runtime/builtin.hpp>
#include <requant/runtime/entry_of.hpp>

namespace requant {

REQUANT_API const registry& builtin_operators() {
  static const registry operators = [] {
    registry all;
    detail::add_families<ops::builtin_families>(all);
    return all;
  }();
  return operators;
}

}  // namespace requant

#endif
