// Why a quantized model does as well as it does: figures for each layer, as a page or as JSON, and the tensors.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include <requant/evaluate/layer_dump.hpp>
#include <requant/evaluate/quantize_result.hpp>
#include <requant/evaluate/report/contents.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/runtime/plan.hpp>

namespace requant {

struct report_options {
  std::string title = "Quantization report";
  std::size_t samples = 8;  ///< at most this many, from the first on
  plan_options running{};
};

/// Runs the float and the integer model side by side on samples of `data`, and times them on the first.
REQUANT_API model_report make_report(const quantize_result& result, data_source& data,
                                     const report_options& options = {},
                                     const registry& operators = builtin_operators());

/// Throws if `save_report` would refuse the name `path`.
REQUANT_API void check_report_name(const std::filesystem::path& path);

/// Writes a page that needs no other file (.html), or the same as .json.
REQUANT_API void save_report(const model_report& report, const std::filesystem::path& path);

/// For one sample, writes each layer's float output to `folder`/float32 and its codes to `folder`/quant, as .npy files
/// named after the layer's position and name.
REQUANT_API void dump_layers(const quantize_result& result, std::span<const tensor> inputs,
                             const std::filesystem::path& folder, const plan_options& options = {},
                             const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/evaluate/report.ipp>
#endif
