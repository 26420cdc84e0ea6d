// The main job: a float graph and a few samples in, an integer-only graph out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/passes/masks.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/tables.hpp>
#include <requant/pipeline/calibration.hpp>
#include <requant/pipeline/converter.hpp>
#include <requant/pipeline/default_widths.hpp>
#include <requant/pipeline/quantize_options.hpp>
#include <requant/pipeline/summary.hpp>

namespace requant {

/// Calibrates `model` on `data`, converts it to integers, and measures the result on some of the same samples.
inline quantize_result quantize(graph model, data_source& data, const quantize_options& options = {},
                                const registry& operators = builtin_operators()) {
  const auto [weights, activations] =
      detail::parse_scheme(options.scheme.empty() ? "w8a8" : options.scheme, options.arithmetic);
  detail::recipe choices{options.arithmetic, weights, activations};
  detail::calibration calibrated(std::move(model), data, options, operators);
  quantize_result result;
  if (options.arithmetic == arithmetic_kind::exact) detail::widen_outputs(calibrated.fused(), choices);
  detail::keep_output_parts_apart(calibrated.fused(), calibrated.statistics(), choices);
  if (options.scheme.empty()) detail::widen_residual_streams(calibrated.fused(), choices);
  detail::widen_recurrent_states(calibrated.fused(), choices);
  result.model = calibrated.convert(choices);
  result.sqnr_db = calibrated.output_sqnr(result.model);
  return result;
}

}  // namespace requant
