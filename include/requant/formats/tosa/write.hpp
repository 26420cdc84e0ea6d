// Writing a .tosa file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// The bytes of a .tosa file, for a model that was quantized with `for_target("tosa")`. The file takes and gives
/// codes, and pictures with their channels last. A symbolic batch becomes 1. An error lists every node that TOSA would
/// not compute as the model does.
REQUANT_API std::vector<std::byte> to_tosa(const graph& model, const registry& operators = builtin_operators());

/// Writes those bytes, all or nothing.
REQUANT_API void write_tosa(const graph& model, const std::filesystem::path& path,
                            const registry& operators = builtin_operators());

/// What the file takes and gives: names, types and shapes, and the scales that the format has no place for.
struct tosa_interface {
  std::vector<value> inputs{};
  std::vector<value> outputs{};
};

REQUANT_API tosa_interface tosa_interface_of(const graph& model, const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/tosa/write.ipp>
#endif
