// From the two files to a document, and from that to a graph.
#pragma once

#include <filesystem>

#include <requant/compass/ir/document.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::compass {

REQUANT_API document read_document(const std::filesystem::path& text_path, const std::filesystem::path& binary_path);

REQUANT_API graph import_document(const document& source, const registry& operators);

}  // namespace requant::detail::compass

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/ir/importer.ipp>
#endif
