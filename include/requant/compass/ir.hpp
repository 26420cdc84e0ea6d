// The Compass IR of Arm China's Zhouyi toolchain: a text file, and its constants in a .bin file of the same name.
// docs/compass-ir.md says what is supported.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Where the constants of the model in `path` are.
REQUANT_LAZY std::filesystem::path compass_binary_path(std::filesystem::path path) {
  return path.replace_extension(path.extension() == ".TXT" ? ".BIN" : ".bin");
}

/// Reads a float or a quantized model. A quantized one computes Compass's integers, and takes and gives floats. One
/// error lists all the layers that are not supported.
REQUANT_API graph read_compass(const std::filesystem::path& path, const registry& operators = builtin_operators());

/// The ranges that a float model states for its values, by name.
REQUANT_API std::map<std::string, real_range, std::less<>> compass_ranges(const std::filesystem::path& path);

/// Writes a float model, or one that was quantized for the arithmetic `compass`. A node on which Compass would compute
/// other integers is refused, and then neither file is touched. `with_compass_layers` leaves no such node.
REQUANT_API void write_compass(const graph& model, const std::filesystem::path& path,
                               const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/ir.ipp>
#endif
