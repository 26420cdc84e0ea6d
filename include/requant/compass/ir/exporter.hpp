// From a graph to a document, and from that to the two files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <requant/compass/ir/document.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::compass {

/// Why a node cannot be written, if it cannot. Its operands must have fixed shapes; its bodies are not looked at.
REQUANT_API std::optional<std::string> refusal_of(const graph& model, const node& subject, const registry& operators);

REQUANT_API document export_document(graph model, const std::string& name, const registry& operators);

REQUANT_API void write_document(const document& model, const std::filesystem::path& text_path,
                                const std::filesystem::path& binary_path);

}  // namespace requant::detail::compass

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/ir/exporter.ipp>
#endif
