// Models from and to files.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <requant/formats/onnx/options.hpp>
#include <requant/graph/graph.hpp>

#include "commands.hpp"

namespace cli {

struct load_options {
  bool raw = false;                     ///< the inputs and outputs become the stored integers
  bool skips_absent_constants = false;  ///< --set may name an input that the model lacks
};

/// Loads the model and applies --set.
requant::graph load(const model_arguments& given, const load_options& options = {});

/// The ranges that the file of a float model gives its values; only Compass IR has any.
std::map<std::string, requant::real_range, std::less<>> ranges_given_in(const std::filesystem::path& path);

void save(const requant::graph& model, const std::filesystem::path& path,
          requant::onnx_consumer consumer = requant::onnx_consumer::onnxruntime);

bool is_compass_ir(const std::filesystem::path& path);

/// Compass IR and source code have no symbolic axes.
bool needs_fixed_shapes(const std::filesystem::path& path);

/// Gives each input the shape that it has in `sample`.
void fix_input_shapes(requant::graph& model, const std::vector<requant::tensor>& sample);

/// The bytes of a model's file, and of the constants beside it.
std::size_t stored_size(const std::filesystem::path& path);

}  // namespace cli
