// The library's own model format, which holds any graph without loss. docs/formats.md specifies it.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant {

/// The bytes of a `.rq` file.
REQUANT_API std::vector<std::byte> to_rq(const graph& model);

/// Reads a `.rq` file of this or any earlier release. The graph does not refer to `bytes` afterwards.
REQUANT_API graph from_rq(std::span<const std::byte> bytes);

namespace detail {

/// Why these bytes are no whole `.rq` file of a known version. Empty if they are one.
REQUANT_API std::string rq_fault(std::span<const std::byte> bytes);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/rq.ipp>
#endif
