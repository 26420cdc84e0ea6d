// The definitions of job.hpp.
#pragma once

#include <requant/compass/job.hpp>
#include <requant/compass/job/build_cfg.hpp>
#include <requant/compass/job/steps.hpp>

namespace requant {

REQUANT_API compass_fields read_compass_fields(const std::filesystem::path& path) {
  const mapped_file file(path);
  return detail::within(path.string(),
                        [&] { return detail::cfg::job_fields(detail::cfg::cfg_reader::read(file.text())); });
}

REQUANT_API std::string compass_field_table() { return detail::cfg::field_list(); }

REQUANT_API compass_result run_compass_job(const compass_fields& fields, const compass_options& options,
                                           const registry& operators) {
  const protected_inputs inputs;
  return detail::cfg::job<>(fields, options, operators).run();
}

REQUANT_API std::string to_string(const compass_score& score) { return detail::cfg::describe(score); }

}  // namespace requant
