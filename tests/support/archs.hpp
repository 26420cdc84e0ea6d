#pragma once

#include <doctest/doctest.h>

#include <string>

#include <requant/simd/arch.hpp>

namespace requant::test {

// An emulated build names the sets that it is for, since the others would only take time.
#ifdef REQUANT_SWEPT_SETS
using swept_archs = detail::arch_list<REQUANT_SWEPT_SETS, scalar>;
#else
using swept_archs = detail::compiled_archs;
#endif

/// Calls `check(Arch{})` for each of those architectures, `scalar` included, and names it in any failure.
template <class Check>
void for_each_arch(const Check& check) {
  for (const isa set : swept_archs::names) {
    INFO("isa: ", std::string(to_string(set)));
    swept_archs::visit(set, check);
  }
}

}  // namespace requant::test
