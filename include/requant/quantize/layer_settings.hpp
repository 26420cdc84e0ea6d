// Picking layers by name, pattern or type, and giving them settings of their own.
#pragma once

#include <string_view>

#include <requant/quantize/quantize_options.hpp>

namespace requant {
namespace detail {

struct recipe;

/// To a filter, an input of the model is a layer of this type.
struct input_as_layer {
  static constexpr std::string_view name = "Input";
};

/// `*` stands for any run of characters, and `?` for any one.
REQUANT_API bool fits_wildcards(std::string_view wildcards, std::string_view name);

/// Whether a calibrator of some activations needs this.
REQUANT_API bool asks_for(const quantize_options& options, calibrator_needs kind);

/// Refuses settings that are out of range, or that were typed and can have no effect on `model`.
REQUANT_API void check_layer_settings(const quantize_options& options, const graph& model);

REQUANT_API void apply_layer_settings(const quantize_options& options, const graph& model, const registry& operators,
                                      recipe& choices);

}  // namespace detail

/// Picks the layers whose name fits `wording`, in which `*` and `?` are wildcards, and those whose type it is, in any
/// letter case. `quantize` refuses such a filter if it picks nothing.
REQUANT_API layer_filter layers_matching(std::string_view wording);

/// Reads "FILTER=w4a16". The filter is as for `layers_matching`; the widths may also be "w8", "w4b32", "a16" or
/// "float".
REQUANT_API layer_settings layer_settings_called(std::string_view assignment);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/layer_settings.ipp>
#endif
