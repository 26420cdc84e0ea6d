// Which instruction sets a plan can use.
#pragma once

#include <span>
#include <string>

#include <requant/core/config.hpp>
#include <requant/core/error.hpp>
#include <requant/core/isa.hpp>

namespace requant {

/// The instruction sets that this program has kernels for and this CPU can run, fastest first. The last is `scalar`.
REQUANT_API std::span<const isa> available_isas();

namespace detail {

REQUANT_LAZY void require_available(isa wanted) {
  if (wanted == isa::best) return;
  std::string names;
  for (const isa set : available_isas()) {
    if (set == wanted) return;
    names.append(names.empty() ? "" : ", ").append(to_string(set));
  }
  fail("the instruction set '", to_string(wanted), "' is not available: this program can use ", names, " on this CPU");
}

}  // namespace detail

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/isas.ipp>
#endif
