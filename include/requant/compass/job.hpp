// The job that a Compass Optimizer .cfg file describes. docs/compass.md explains it. Needs nlohmann/json.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <requant/compass/job/job_options.hpp>
#include <requant/core/config.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Values as they are typed in a .cfg file, by the name of their field.
using compass_fields = std::map<std::string, std::string>;

/// Takes the Optimizer's own .cfg file, or the whole toolchain's build.cfg.
REQUANT_API compass_fields read_compass_fields(const std::filesystem::path& path);

/// Every field with its default, its values and what becomes of it, as Markdown that also reads well in a terminal.
REQUANT_API std::string compass_field_table();

/// Quantizes the model, writes it as Compass IR with whatever else the fields ask for, and scores it. Paths are
/// relative to the working directory. No output replaces a file that the job reads.
REQUANT_API compass_result run_compass_job(const compass_fields& fields, const compass_options& options = {},
                                           const registry& operators = builtin_operators());

/// "TopKMetric(5): original 0.892000, quantized 0.898000"
REQUANT_API std::string to_string(const compass_score& score);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/job.ipp>
#endif
