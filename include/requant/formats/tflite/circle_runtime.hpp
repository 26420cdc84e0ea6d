// The runtimes of Samsung's ONE, which run .circle files.
#pragma once

#include <cstdint>

namespace requant {

/// They have different kernels.
enum class circle_runtime : std::uint8_t { onert, interpreter };

}  // namespace requant
