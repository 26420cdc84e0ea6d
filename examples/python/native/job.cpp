// Loading, quantizing and calibrating.
#include "job.hpp"

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/quantize/calibrate/shards.hpp>

#include "bindings.hpp"
#include "callbacks.hpp"
#include "cli/calls.hpp"

namespace binding {
namespace {

/// The options are bytes, since the name of a file need not be UTF-8.
void make_job(job* place, cli::call kind, const std::vector<nb::bytes>& options) {
  std::vector<std::string> words;
  for (const nb::bytes& option : options) {
    words.emplace_back(option.c_str(), option.size());
  }
  new (place) job{kind, cli::arguments_for(kind, std::move(words))};
}

void set_model_bytes(job& self, const nb::bytes& file) {
  self.model_bytes = file;
  self.given.model.bytes = std::span(static_cast<const std::byte*>(file.data()), file.size());
}

void set_samples(job& self, nb::handle supply) { self.given.data.supply = std::make_shared<python_supply>(supply); }

void set_budget_samples(job& self, nb::handle supply) {
  self.given.budget.supply = std::make_shared<python_supply>(supply);
}

void set_labels(job& self, const array& labels) {
  self.given.data.label_array = std::make_shared<const requant::tensor>(copy_of(labels));
}

void set_metric(job& self, nb::handle callable) {
  self.given.budget.make_metric = [shared = share(callable)] { return metric_from(shared); };
}

void set_score(job& self, nb::handle callable) {
  self.given.budget.score = [shared = share(callable)](const requant::graph& model) {
    const nb::gil_scoped_acquire lock;
    return nb::cast<double>((*shared)(cli::held_model{std::make_shared<const requant::graph>(model)}));
  };
}

cli::held_result quantize(const job& self, nb::handle progress) {
  const cli::progress_function shown = progress_from(progress);
  const nb::gil_scoped_release unlocked;
  return cli::call_quantize(self.kind, self.given, shown);
}

void calibrate(const job& self, nb::handle progress) {
  const cli::progress_function shown = progress_from(progress);
  const nb::gil_scoped_release unlocked;
  cli::call_calibrate(self.given, shown);
}

void merge_statistics(const std::vector<std::filesystem::path>& parts, const std::filesystem::path& output) {
  requant::save_statistics(requant::load_statistics(parts), output);
}

}  // namespace

void bind_jobs(nb::module_& module) {
  nb::enum_<cli::call>(module, "Call")
      .value("load", cli::call::load)
      .value("machine", cli::call::machine)
      .value("run", cli::call::run)
      .value("quantize", cli::call::quantize)
      .value("finetune", cli::call::finetune)
      .value("calibrate", cli::call::calibrate);

  nb::class_<job>(module, "Job")
      .def("__init__", make_job)
      .def("set_model", [](job& self, const cli::held_model& model) { model.give_to(self.given.model); })
      .def("set_model_path", [](job& self, const std::filesystem::path& path) { self.given.model.path = path; })
      .def("set_model_bytes", set_model_bytes)
      .def("set_samples", set_samples)
      .def("set_budget_samples", set_budget_samples)
      .def("set_labels", set_labels)
      .def("set_metric", set_metric)
      .def("set_score", set_score)
      .def(
          "load", [](const job& self) { return cli::call_load(self.given); }, without_lock())
      .def("quantize", quantize)
      .def("calibrate", calibrate);

  module.def("merge_statistics", merge_statistics, without_lock());
}

}  // namespace binding
