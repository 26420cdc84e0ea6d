// The library's own model format, which holds any graph without loss. docs/formats.md specifies it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant {

/// The bytes of a `.rq` file.
REQUANT_API std::vector<std::byte> to_rq(const graph& model);

/// Reads a `.rq` file of this or any earlier release. The graph does not refer to `bytes` afterwards, unless a `lender`
/// keeps them alive and unchanged: its constants of up to 8 bits then stay where they are, and hold on to the lender.
REQUANT_API graph from_rq(std::span<const std::byte> bytes, std::shared_ptr<const void> lender = nullptr);

namespace detail {

/// Why these bytes are no whole `.rq` file of a known version. Empty if they are one.
REQUANT_API std::string rq_fault(std::span<const std::byte> bytes);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/rq.ipp>
#endif
