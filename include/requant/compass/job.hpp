// The job that a Compass Optimizer .cfg file describes. docs/compass.md explains it. Needs nlohmann/json.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <requant/compass/job/cfg_file.hpp>
#include <requant/compass/job/steps.hpp>

namespace requant {

/// Values as they are typed in a .cfg file, by the name of their field.
using compass_fields = std::map<std::string, std::string>;

inline compass_fields read_compass_fields(const std::filesystem::path& path) {
  const detail::mapped_file file(path);
  return detail::within(path.string(), [&] { return detail::cfg::cfg_reader::read(file.text()); });
}

/// Quantizes the model, writes it as Compass IR with whatever else the fields ask for, and scores it. Paths are
/// relative to the working directory. No output replaces a file that the job reads.
inline compass_result run_compass_job(const compass_fields& fields, const compass_options& options = {},
                                      const registry& operators = builtin_operators()) {
  const protected_inputs inputs;
  return detail::cfg::job(fields, options, operators).run();
}

}  // namespace requant
