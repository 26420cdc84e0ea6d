// The arguments of one call.
#pragma once

#include "arrays.hpp"
#include "cli/commands.hpp"

namespace binding {

struct job {
  cli::call kind;
  cli::arguments given;
  nb::object model_bytes{};  ///< keeps alive what `given.model.bytes` refers to
};

}  // namespace binding
