// Turning a file that holds one sample, a picture or a sound, into a tensor for a model's input.
#pragma once

#include <filesystem>
#include <functional>

#include <requant/graph/graph.hpp>

#include "commands.hpp"

namespace cli {

/// Gives float32 numbers in the input's layout. Errors name the file.
using file_reader = std::function<requant::tensor(const std::filesystem::path&)>;

file_reader picture_reader(const image_arguments& given, const requant::value& input);

/// Samples from -1 to 1. All the files must have one sample rate.
file_reader sound_reader(const requant::value& input);

}  // namespace cli
