// --target.
#pragma once

#include <filesystem>
#include <string>

#include <requant/quantize/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

/// `options`, within the rules of --target or of the output's format, and with Compass's layers if it is for Compass.
requant::quantize_options aimed_at_target(const arguments& given, requant::quantize_options options);

/// Whether the target, or else the output's format, has no symbolic axes.
bool needs_fixed_shapes(const arguments& given, const requant::quantize_options& options);

/// Saves a model. An ONNX file is the kind that `target` takes.
void save_for(const std::string& target, const requant::graph& model, const std::filesystem::path& path);

}  // namespace cli
