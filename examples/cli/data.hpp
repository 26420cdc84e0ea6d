// The samples that a subcommand's arguments name.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>

#include "commands.hpp"

namespace cli {

/// Arrays or pictures. While they are read, a terminal shows a progress bar titled `activity`, unless that is empty.
std::unique_ptr<requant::data_source> open_data(const data_arguments& given, const requant::graph& model,
                                                const std::string& activity);

}  // namespace cli
