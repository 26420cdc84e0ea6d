// Changing how many samples a graph takes at once.
#pragma once

#include <cstdint>

#include <requant/runtime/builtin.hpp>

namespace requant {

/// Sets the first extent of every input to `batch`. A constant shape of a Reshape or a Resize follows, if it starts
/// with the old batch as its input does. It is an error if the graph then does not hold together.
REQUANT_API void set_batch(graph& model, std::int64_t batch, const registry& operators = builtin_operators());

/// `count` copies of a graph side by side, which share their constants. The names in all but the first end in "/copy1",
/// "/copy2" and so on.
REQUANT_API graph parallel_copies(const graph& model, int count);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/batch.ipp>
#endif
