// The Compass IR of Arm China's Zhouyi toolchain: a text file, and its constants in a .bin file of the same name.
// docs/formats.md says what is supported.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include <requant/compass/ir/exporter.hpp>
#include <requant/compass/ir/importer.hpp>
#include <requant/compass/ir/origins.hpp>
#include <requant/compass/ir/parse.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Reads a float or a quantized model. A quantized one computes Compass's integers, and takes and gives floats. One
/// error lists all the layers that are not supported.
inline graph read_compass(const std::filesystem::path& path, const registry& operators = builtin_operators()) {
  const auto source = detail::compass::read_document(path, detail::compass::binary_beside(path));
  return detail::within(path.string(), [&] { return detail::compass::importer(source, operators).run(); });
}

/// The ranges that a float model states for its values, by name.
inline std::map<std::string, real_range, std::less<>> compass_ranges(const std::filesystem::path& path) {
  const auto source = detail::compass::read_document(path, detail::compass::binary_beside(path));
  return detail::within(path.string(), [&] { return detail::compass::given_ranges(source); });
}

/// Writes a float model, or one that was quantized for the arithmetic `compass`. A node on which Compass would compute
/// other integers is refused, and then neither file is touched.
inline void write_compass(const graph& model, const std::filesystem::path& path,
                          const registry& operators = builtin_operators()) {
  const auto result = detail::within(path.string() + ": cannot be written as Compass IR", [&] {
    return detail::compass::exporter(operators).run(model, path.stem().string());
  });
  detail::compass::write_document(result, path, detail::compass::binary_beside(path));
}

}  // namespace requant
