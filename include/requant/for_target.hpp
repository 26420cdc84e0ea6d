// Quantizing for a consumer: a runtime that loads ONNX, or a device that has a lowering target.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/onnx/options.hpp>
#include <requant/quantize/quantize_options.hpp>
#include <requant/targets/lower.hpp>

namespace requant {

/// The targets that `lower` takes, with their default options. `operators` must outlive them.
REQUANT_API std::vector<lowering_target> device_targets(const registry& operators = builtin_operators());

/// The target that `for_target` lowers to; none for a runtime that loads ONNX.
REQUANT_API std::optional<lowering_target> device_called(std::string_view name,
                                                         const registry& operators = builtin_operators());

/// The runtime that one of `target_names` stands for; none for a device.
REQUANT_API std::optional<onnx_consumer> consumer_called(std::string_view name);

/// What `for_target` takes.
REQUANT_API std::vector<std::string> target_names();

/// `options`, within the rules of the target called `name`. For a device, `quantize` then also lowers the model, and
/// measures what it has lowered. For a runtime, name the same consumer to `write_onnx`. `has_samples` is false if
/// `quantize` is to get only statistics. `operators` must outlive the options.
REQUANT_API quantize_options for_target(std::string_view name, quantize_options options = {}, bool has_samples = true,
                                        const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/for_target.ipp>
#endif
