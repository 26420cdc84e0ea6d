// The definitions of layers.hpp.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <requant/compass/ir/restate.hpp>
#include <requant/compass/layers.hpp>
#include <requant/core/some_names.hpp>
#include <requant/targets/common/unroll.hpp>

namespace requant {

REQUANT_API quantize_options with_compass_layers(quantize_options options) {
  if (options.arithmetic == arithmetic_kind::compass) {
    options.target.joins_in_codes = true;
    options.target.float_rewrites.push_back(detail::unrolling());
  }
  options.target.restate = [](graph& model, std::span<const std::vector<shape>> sample_shapes,
                              const registry& operators, std::vector<std::string>& notes) {
    if (model.arithmetic != arithmetic_kind::compass) return false;
    for (const std::vector<shape>& shapes : sample_shapes) {
      if (!detail::compass::takes_fixed_shapes(model, shapes)) return false;
    }
    const std::vector<std::string> replaced = detail::compass::restate(model, operators);
    if (replaced.empty()) return false;
    notes.push_back("used Compass's own integer layers, for a fixed batch, at " + detail::some_names(replaced));
    return true;
  };
  return options;
}

}  // namespace requant
