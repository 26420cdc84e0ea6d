// The warning that run and eval share.
#pragma once

#include <requant/evaluate/clipping.hpp>

#include "warning.hpp"

namespace cli {

inline void warn_of_clipping(const requant::clipping_meter& meter) {
  for (const requant::input_clipping& input : meter.counts()) {
    if (input.is_excessive()) warn(input.warning());
  }
}

}  // namespace cli
