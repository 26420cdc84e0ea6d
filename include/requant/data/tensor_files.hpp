// One sample for a model, from a file for each input.
#pragma once

#include <filesystem>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant {

/// A whole tensor for each input, in the model's order: from a .npy file, or from a .bin file of bare little-endian
/// elements of the input's type. Without files the inputs are zeros. Without shapes, the model's own are used.
REQUANT_API std::vector<tensor> load_inputs(const graph& model, const std::vector<std::filesystem::path>& files = {},
                                            const std::vector<shape>& shapes = {});

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/data/tensor_files.ipp>
#endif
