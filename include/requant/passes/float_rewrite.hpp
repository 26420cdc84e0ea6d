// What a target may do to a float model before it is calibrated.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <requant/graph/graph.hpp>

namespace requant {

/// Spells out what the target lacks. If that changes the model, it returns a note for the user.
using float_rewrite = std::function<std::optional<std::string>(graph& model)>;

}  // namespace requant
