// requant quantize
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <requant/analysis/summary.hpp>
#include <requant/core/named_choices.hpp>
#include <requant/model_files.hpp>
#include <requant/quantize/calibrate/methods.hpp>
#include <requant/quantize/calibrate/shards.hpp>
#include <requant/quantize/finetune.hpp>
#include <requant/quantize/quantize.hpp>

#include "budget.hpp"
#include "calibration_samples.hpp"
#include "commands.hpp"
#include "data.hpp"
#include "labels.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "progress.hpp"
#include "refinements.hpp"
#include "report.hpp"
#include "target.hpp"
#include "warning.hpp"
#include "words.hpp"

namespace cli {
namespace {

requant::weight_bound bound_called(const std::string& name) {
  if (name.empty()) return requant::weight_bound::none;
  return name == "pairs" ? requant::weight_bound::pairs : requant::weight_bound::quads;
}

requant::calibrator method_of(const std::string& option, const std::string& name) {
  return name.empty() ? requant::calibrator{} : as_usage(option, [&] { return requant::calibrator_called(name); });
}

requant::quantize_options options_of(const arguments& given, bool trains) {
  const std::string& scheme = given.quantize.scheme;
  if (!scheme.empty()) {
    const bool is_simulated = as_usage("--scheme", [&] { return requant::is_simulated_scheme(scheme); });
    if (is_simulated && wants_report(given)) throw usage_error("--report and --dump need an integer scheme");
  }
  requant::quantize_options options{
      .scheme = scheme,
      .arithmetic = as_usage("--arithmetic", [&] { return requant::arithmetic_called(given.quantize.arithmetic); }),
      .bound = bound_called(given.quantize.bound),
      .refine = refinements_of(given),
      .seed = given.refine.seed,
      .calibration = method_of("--calibration", given.calibration.method),
      .weight_calibration = method_of("--weight-calibration", given.calibration.weight_method),
      .power_of_two = given.calibration.power_of_two,
      .integer_only = given.quantize.integer_only,
      .measures_advice = wants_report(given)};
  for (const std::string& setting : given.calibration.layers) {
    options.layers.push_back(as_usage("--layer", [&] { return requant::layer_settings_called(setting); }));
  }
  if (given.data.paths.empty() && given.calibration.statistics.empty()) {
    throw usage_error("--calib or --stats is required");
  }
  if (given.data.paths.empty() && (!options.refine.empty() || wants_report(given))) {
    throw usage_error("--refine, --report and --dump need --calib, besides --stats");
  }
  check_budget(given, trains);
  options.budget = {.max_drop = given.budget.max_drop, .min_sqnr_db = given.budget.min_sqnr};
  options = aimed_at_target(given, std::move(options));
  if (is_compass_ir(given.output)) options.target.takes_only_codes = true;
  return options;
}

requant::quantize_result quantize_as_asked(const arguments& given, const requant::graph& model,
                                           requant::quantize_options options,
                                           std::optional<requant::finetune_options> training) {
  const std::string place = given.model.path.string();
  if (options.calibration.needs == requant::calibrator_needs::given_ranges) {
    options.given_ranges = ranges_given_in(given.model.path);
  }
  progress_bar bar;
  options.progress = [&](std::string_view stage, std::size_t done, std::size_t total) { bar.show(stage, done, total); };
  std::optional<calibration_samples> samples;
  if (!given.data.paths.empty()) samples.emplace(given, given.data, model, options.running);
  std::optional<calibration_samples> held_out;
  if (!given.budget.data.empty()) {
    data_arguments others = given.data;
    others.paths = given.budget.data;
    held_out.emplace(given, others, model, options.running);
  }
  std::optional<calibration_samples>& judged_on = held_out ? held_out : samples;
  options.budget = budget_of(given, model, judged_on ? &*judged_on : nullptr, options.running);
  sample_labels labels;
  if (training && samples) {
    labels = open_labels(given.data, samples->stored(), model);
    if (labels.by_sample) throw usage_error("--labels: training takes classes in one array, not a folder or several");
    training->labels = labels.array();
    options.refine.push_back(requant::finetuning(*training));
  }
  std::optional<requant::calibration_statistics> gathered;
  if (!given.calibration.statistics.empty()) gathered = requant::load_statistics(given.calibration.statistics);
  requant::check_model_writable(given.output);  // now that all the inputs are known
  check_reports(given);

  return within(place, [&] {
    if (!samples) return requant::quantize(model, gathered.value(), options);
    return gathered ? requant::quantize(model, *gathered, samples->source(), options)
                    : requant::quantize(model, samples->source(), options);
  });
}

void print_accuracy(const requant::quantize_result& result) {
  constexpr std::size_t most_shown = 12;
  if (std::isnan(result.sqnr_db)) return;
  std::cout << "output SQNR  " << result.sqnr_db << " dB on " << result.judged_samples
            << (result.were_held_aside ? " samples held aside\n" : " calibration samples\n");

  std::vector<requant::output_accuracy> outputs = result.outputs;
  if (outputs.size() == 1 && !outputs.front().other_lengths_db) return;
  if (outputs.size() > most_shown) std::ranges::sort(outputs, {}, &requant::output_accuracy::sqnr_db);
  for (const requant::output_accuracy& output : std::span(outputs).first(std::min(outputs.size(), most_shown))) {
    std::cout << std::setw(8) << output.sqnr_db << " dB  " << output.name;
    if (output.other_lengths_db) std::cout << " (" << *output.other_lengths_db << " dB at other lengths)";
    std::cout << '\n';
  }
  if (outputs.size() > most_shown)
    std::cout << "             and " << outputs.size() - most_shown << " better outputs\n";
}

void print_worst_layers(std::span<const requant::layer_damage> layers) {
  constexpr std::size_t most_shown = 5;
  if (!layers.empty()) std::cout << "worst layers\n";
  for (const requant::layer_damage& layer : layers.first(std::min(layers.size(), most_shown))) {
    std::cout << std::setw(8) << layer.sqnr_db << " dB " << std::setw(3) << layer.bits << " bits  " << layer.name
              << " (" << layer.op << ")\n";
  }
}

void quantize_and_save(const arguments& given, const std::optional<requant::finetune_options>& training) {
  requant::quantize_options options = options_of(given, training.has_value());
  check_reports(given);

  const machine cpu(given.machine);
  options.running = cpu.options();
  requant::graph model = load(given.model);
  if (needs_fixed_shapes(given, options) && !given.data.paths.empty()) {
    fix_input_shapes(model, sample_set(given.data, model).sample(0));
  }
  const requant::quantize_result result = quantize_as_asked(given, model, options, training);
  const std::size_t size_before = stored_size(given.model.path);
  save_for(options.target.name, result.model, given.output);

  for (const std::string& note : result.notes) {
    std::cout << note << '\n';
  }
  std::cout << std::fixed << std::setprecision(1) << "wrote        " << given.output.string() << '\n'
            << "size         " << describe_bytes(stored_size(given.output)) << ", from " << describe_bytes(size_before)
            << '\n'
            << "float nodes  " << requant::float_nodes(result.model).size() << '\n';
  print_accuracy(result);
  print_worst_layers(result.layers);
  std::ranges::for_each(result.warnings, warn);
  if (wants_report(given)) {
    write_reports(given, result, calibration_samples(given, given.data, model, cpu.options()).source(), cpu.options());
  }
}

}  // namespace

void quantize(const arguments& given) { quantize_and_save(given, std::nullopt); }

void quantize_and_train(const arguments& given, requant::finetune_options training) {
  quantize_and_save(given, std::move(training));
}

}  // namespace cli
