// The main job: a float graph and a few samples in, an integer graph out.
#pragma once

#include <string>

#include <requant/analysis/summary.hpp>
#include <requant/quantize/calibrate/methods.hpp>
#include <requant/quantize/calibrate/shards.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant {

/// Whether `scheme` is a floating-point format such as "fp8", which is only simulated. Throws if it is no scheme.
REQUANT_API bool is_simulated_scheme(const std::string& scheme);

/// Calibrates `model` on `data`, converts it to integers, and measures the result on samples that it holds aside.
REQUANT_API quantize_result quantize(const graph& model, data_source& data, const quantize_options& options = {},
                                     const registry& operators = builtin_operators());
REQUANT_API quantize_result quantize(graph&& model, data_source& data, const quantize_options& options = {},
                                     const registry& operators = builtin_operators());

/// The same model, bit for bit, from the statistics of those samples. The default scheme and budgets check their
/// results, and so need statistics that have kept samples.
REQUANT_API quantize_result quantize(graph model, const calibration_statistics& gathered,
                                     const quantize_options& options = {},
                                     const registry& operators = builtin_operators());

/// With `data` to check the result on, and for the refinements, which statistics cannot serve.
REQUANT_API quantize_result quantize(graph model, const calibration_statistics& gathered, data_source& data,
                                     const quantize_options& options = {},
                                     const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/quantize.ipp>
#endif
