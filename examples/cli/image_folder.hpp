// Samples for a model, from JPEG and PNG files.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>

#include "commands.hpp"

namespace cli {

/// Whether `path` names a picture, or a folder with one in it.
bool holds_pictures(const std::filesystem::path& path);

/// A sample for each picture; those of a folder come in the order of their names.
std::unique_ptr<requant::data_source> open_pictures(const std::vector<std::filesystem::path>& paths,
                                                    const image_arguments& given, const requant::graph& model);

}  // namespace cli
