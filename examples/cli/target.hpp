// --target.
#pragma once

#include <requant/formats/onnx/options.hpp>
#include <requant/quantize/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

/// `options`, within the rules of --target or of the output's format, and with Compass's layers if it is for Compass.
requant::quantize_options aimed_at_target(const arguments& given, requant::quantize_options options);

/// Whether the target, or else the output's format, has no symbolic axes.
bool needs_fixed_shapes(const arguments& given, const requant::quantize_options& options);

/// The runtime for which an ONNX file is written.
requant::onnx_consumer consumer_of(const requant::quantize_options& options);

}  // namespace cli
