// Saving the tensors of every layer.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include <requant/runtime/plan.hpp>

namespace requant {

/// A layer's position and name as the stem of a file, which is distinct, short and safe whatever the name holds.
REQUANT_API std::string layer_file_stem(std::size_t position, std::string_view name);

namespace detail {

/// For one sample, writes each layer's float output to `folder`/float32 and its codes to `folder`/quant, as .npy files
/// of the same name.
REQUANT_API void dump_layers(const graph& reference, const graph& quantized, std::span<const tensor> inputs,
                             const std::filesystem::path& folder, const plan_options& options,
                             const registry& operators);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/evaluate/layer_dump.ipp>
#endif
