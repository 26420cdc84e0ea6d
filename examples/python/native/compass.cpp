// Compass jobs, with data sets and metrics in Python.
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <requant/compass/job.hpp>
#include <requant/files/protected_inputs.hpp>

#include "bindings.hpp"
#include "callbacks.hpp"
#include "cli/calls.hpp"
#include "cli/cfg.hpp"
#include "cli/machine.hpp"
#include "job.hpp"

namespace binding {
namespace {

using plugins = std::map<std::string, nb::object>;

std::optional<std::filesystem::path> if_given(const std::filesystem::path& path) {
  return path.empty() ? std::nullopt : std::optional(path);
}

requant::dataset open_dataset(const nb::object& open, const requant::dataset_request& request) {
  const nb::gil_scoped_acquire lock;
  const auto supply =
      std::make_shared<python_supply>(open(if_given(request.data), if_given(request.labels), request.arguments));
  requant::dataset opened{cli::open_supply(supply, requant::fed_inputs(request.model, {}))};
  opened.labels = supply->label_source();
  return opened;
}

void add_plugins(requant::compass_options& options, const plugins& datasets, const plugins& metrics) {
  for (const auto& [name, open] : datasets) {
    options.datasets.add(name, "from Python", [shared = share(open)](const requant::dataset_request& request) {
      return open_dataset(*shared, request);
    });
  }
  for (const auto& [name, make] : metrics) {
    options.metrics.add(name, "from Python", [shared = share(make)](const std::vector<std::string>& arguments) {
      const nb::gil_scoped_acquire lock;
      return metric_from(share((*shared)(arguments)));
    });
  }
}

/// `fields` take the place of those in the file, if there is one.
requant::compass_result follow(const std::optional<std::filesystem::path>& file, requant::compass_fields fields,
                               const requant::compass_options& options, const requant::resource_limits& limits) {
  const nb::gil_scoped_release unlocked;
  const requant::scoped_limits own(limits);
  const requant::protected_inputs inputs;
  if (file) fields.merge(requant::read_compass_fields(*file));
  return requant::run_compass_job(fields, options);
}

nb::tuple run_compass(const job& asked, const std::optional<std::filesystem::path>& file,
                      const requant::compass_fields& fields, const plugins& datasets, const plugins& metrics,
                      nb::handle progress) {
  const cli::machine cpu(asked.given.machine);
  requant::compass_options options = cli::compass_options_for(cpu.options(), progress_from(progress));
  add_plugins(options, datasets, metrics);
  const requant::compass_result result = follow(file, fields, options, cli::limits_of(asked.given.machine));

  nb::list scores;
  for (const requant::compass_score& score : result.scores) {
    scores.append(nb::make_tuple(score.metric, score.unit, score.original, score.quantized));
  }
  return nb::make_tuple(cli::held_model{std::make_shared<const requant::graph>(result.model)}, result.files, scores,
                        result.notes, result.warnings);
}

}  // namespace

void bind_compass(nb::module_& module) {
  module.def("run_compass", run_compass, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
}

}  // namespace binding
