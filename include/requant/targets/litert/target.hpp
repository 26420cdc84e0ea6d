// LiteRT and TFLite Micro, which run .tflite files.
#pragma once

#include <vector>

#include <requant/targets/target.hpp>

namespace requant {

/// It accepts what `write_tflite` can write.
REQUANT_API lowering_target litert_target();

namespace detail {

/// The passes of that target which only spare the file some transposes.
REQUANT_API std::vector<pass> channel_last_passes();

/// The passes that lead to builtin operators, for a target that `objects` to some. `early` run before codes change.
REQUANT_API std::vector<pass> builtin_passes(const node_objection& objects, const std::vector<pass>& early);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/litert/target.ipp>
#endif
