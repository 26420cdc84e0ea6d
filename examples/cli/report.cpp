#include "report.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <utility>
#include <vector>

#include <requant/evaluate/report.hpp>
#include <requant/files/output_file.hpp>

#include "machine.hpp"

namespace cli {

void check_reports(const arguments& given) {
  for (const std::filesystem::path& file : given.report.files) {
    as_usage("--report", [&] { requant::check_report_name(file); });
    requant::check_writable(file);
  }
}

requant::sample_list report_samples_of(requant::data_source& samples) {
  std::vector<std::vector<requant::tensor>> first(std::min(samples.size(), requant::report_options{}.samples));
  for (std::size_t index = 0; index < first.size(); ++index) {
    first[index] = samples.sample(index);
  }
  return requant::sample_list(std::move(first));
}

void write_reports(const arguments& given, quantized_model& made) {
  if (!wants_report(given)) return;
  const machine cpu(given.machine);
  if (!given.report.dump.empty()) {
    requant::dump_layers(made.result, made.report_samples.sample(0), given.report.dump, cpu.options());
  }
  if (given.report.files.empty()) return;
  const requant::model_report report =
      requant::make_report(made.result, made.report_samples, {.title = given.model.name(), .running = cpu.options()});
  for (const std::filesystem::path& file : given.report.files) {
    requant::save_report(report, file);
  }
}

}  // namespace cli
