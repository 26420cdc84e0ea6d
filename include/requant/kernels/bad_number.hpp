// How a kernel reports what only a run can find wrong.
#pragma once

#include <cstdint>
#include <optional>

namespace requant {

/// An index, a length or a count among a kernel's operands that is out of range.
struct bad_number {
  std::int64_t found = 0;
  std::int64_t limit = 0;  ///< the extent, or the like, that it does not fit
};

/// Empty if all went well. Otherwise the kernel has stopped at that number, and its results are incomplete. It has
/// touched nothing outside its operands.
using kernel_fault = std::optional<bad_number>;

}  // namespace requant
