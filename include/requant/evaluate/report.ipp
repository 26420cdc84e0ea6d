// Measuring a report, and saving it.
#pragma once

#include <algorithm>

#include <requant/evaluate/report.hpp>
#include <requant/evaluate/report/html.hpp>
#include <requant/evaluate/report/json.hpp>
#include <requant/evaluate/report/measure.hpp>
#include <requant/files/output_file.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY void require_integer_result(const quantize_result& result) {
  require(!result.reference.outputs.empty(), "a simulated scheme has no integer layers to compare");
}

/// Whether `path` names a page and not JSON.
REQUANT_LAZY bool is_page(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  const bool is_html = extension == ".html" || extension == ".htm";
  require(is_html || extension == ".json", path.string(), ": the name of a report must end in .html or .json");
  return is_html;
}

}  // namespace detail

REQUANT_API model_report make_report(const quantize_result& result, data_source& data, const report_options& options,
                                     const registry& operators) {
  detail::require_integer_result(result);
  model_report report{.title = options.title,
                      .samples = std::min(options.samples, data.size()),
                      .sqnr_db = result.sqnr_db,
                      .float_bytes = weight_bytes(result.reference),
                      .integer_bytes = weight_bytes(result.model),
                      .float_nodes = float_nodes(result.model, operators),
                      .notes = result.notes,
                      .warnings = result.warnings,
                      .outputs = result.outputs};
  detail::require(report.samples > 0, data.name(), ": there are no samples");

  const detail::layer_timings in_float(result.reference, data.sample(0), options.running, operators);
  const detail::layer_timings in_integers(result.model, data.sample(0), options.running, operators);
  report.float_ms = in_float.total();
  report.integer_ms = in_integers.total();

  detail::layer_comparer<> comparer(result.reference, result.model, options.running, operators);
  for (std::size_t index = 0; index < report.samples; ++index) {
    comparer.add(data.sample(index));
  }
  detail::layer_describer describe(result.model, operators);
  for (const detail::layer_comparison& compared : comparer.layers()) {
    if (compared.elements == 0) continue;
    layer_report& row = report.layers.emplace_back(describe(compared));
    row.float_ms = in_float.of(compared.layer.source->name);
    row.integer_ms = in_integers.of(compared.layer.source->name);
    if (const auto tried = std::ranges::find(result.advice, row.name, &measured_advice::layer);
        tried != result.advice.end()) {
      row.advice = detail::text(detail::tenths(tried->sqnr_db), " dB with ", detail::layer_option(tried->setting));
    }
  }
  detail::sort_worst_first(report.layers);
  return report;
}

REQUANT_API void check_report_name(const std::filesystem::path& path) { detail::is_page(path); }

REQUANT_API void save_report(const model_report& report, const std::filesystem::path& path) {
  write_file(path, detail::is_page(path) ? detail::report_html(report) : detail::report_json(report));
}

REQUANT_API void dump_layers(const quantize_result& result, std::span<const tensor> inputs,
                             const std::filesystem::path& folder, const plan_options& options,
                             const registry& operators) {
  detail::require_integer_result(result);
  detail::dump_layers(result.reference, result.model, inputs, folder, options, operators);
}

}  // namespace requant
