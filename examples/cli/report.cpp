#include "report.hpp"

#include <filesystem>
#include <iostream>

#include <requant/evaluate/report.hpp>
#include <requant/files/output_file.hpp>

namespace cli {

void check_reports(const arguments& given) {
  for (const std::filesystem::path& file : given.report.files) {
    as_usage("--report", [&] { requant::check_report_name(file); });
    requant::check_writable(file);
  }
}

void write_reports(const arguments& given, const requant::quantize_result& result, requant::data_source& samples,
                   const requant::plan_options& running) {
  if (!given.report.dump.empty()) requant::dump_layers(result, samples.sample(0), given.report.dump, running);
  if (given.report.files.empty()) return;
  const requant::model_report report =
      requant::make_report(result, samples, {.title = given.model.path.string(), .running = running});
  for (const std::filesystem::path& file : given.report.files) {
    requant::save_report(report, file);
    std::cout << "report       " << file.string() << '\n';
  }
}

}  // namespace cli
