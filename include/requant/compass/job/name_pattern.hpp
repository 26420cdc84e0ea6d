// A regular expression for the names of layers, whose time and depth of recursion are bounded.
#pragma once

#include <functional>
#include <string>

#include <requant/core/config.hpp>

namespace requant::detail::cfg {

using name_pattern = std::function<bool(const std::string& name)>;

/// ECMAScript's syntax. It matches from the start of a name, and need not reach the end.
REQUANT_API name_pattern compiled_pattern(const std::string& pattern, bool ignores_case);

}  // namespace requant::detail::cfg

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/job/name_pattern.ipp>
#endif
