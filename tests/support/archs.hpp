#pragma once

#include <doctest/doctest.h>

#include <string>

#include <requant/simd/arch.hpp>

namespace requant::test {

/// Calls `check(Arch{})` for each compiled architecture, `scalar` included, and names it in any failure.
template <class Check>
void for_each_arch(const Check& check) {
  for (const isa set : compiled_isas) {
    INFO("isa: ", std::string(to_string(set)));
    detail::visit_isa(set, check);
  }
}

}  // namespace requant::test
