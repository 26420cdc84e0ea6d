// Telling what a file takes and gives, where the file itself does not.
#pragma once

#include <filesystem>

#include <requant/graph/graph.hpp>

namespace cli {

/// If `path` is a .tosa file: a line for each input and output, with its scale to every digit of a float.
void print_interface(const requant::graph& model, const std::filesystem::path& path);

}  // namespace cli
