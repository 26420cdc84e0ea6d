#include "quantizing.hpp"

#include <utility>

#include <requant/core/named_choices.hpp>
#include <requant/model_files.hpp>
#include <requant/quantize/calibrate/methods.hpp>
#include <requant/quantize/calibrate/shards.hpp>
#include <requant/quantize/finetune.hpp>
#include <requant/quantize/quantize.hpp>

#include "budget.hpp"
#include "calibration_samples.hpp"
#include "data.hpp"
#include "labels.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "refinements.hpp"
#include "report.hpp"
#include "target.hpp"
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
  if (!given.data.has_samples() && given.calibration.statistics.empty()) {
    throw usage_error("--calib or --stats is required");
  }
  if (!given.data.has_samples() && (trains || !options.refine.empty() || wants_report(given))) {
    throw usage_error("--refine, --report and --dump need --calib, besides --stats");
  }
  check_budget(given, trains);
  options.budget = {.max_drop = given.budget.max_drop, .min_sqnr_db = given.budget.min_sqnr};
  options = aimed_at_target(given, std::move(options));
  if (is_compass_ir(given.output)) options.target.takes_only_codes = true;
  return options;
}

quantized_model quantize_loaded(const arguments& given, const requant::graph& model, requant::quantize_options options,
                                std::optional<requant::finetune_options> training) {
  if (options.calibration.needs == requant::calibrator_needs::given_ranges) {
    options.given_ranges = ranges_given_in(given.model.path);
  }
  std::optional<calibration_samples> samples;
  if (given.data.has_samples()) samples.emplace(given, given.data, model, options.running);
  std::optional<calibration_samples> held_out;
  if (given.budget.has_samples()) {
    data_arguments others = given.data;
    others.paths = given.budget.data;
    others.supply = given.budget.supply;
    held_out.emplace(given, others, model, options.running);
  }
  std::optional<calibration_samples>& judged_on = held_out ? held_out : samples;
  options.budget = budget_of(given, model, judged_on ? &*judged_on : nullptr, options.running, options.progress);
  sample_labels labels;
  if (training && samples) {
    labels = open_labels(given.data, samples->stored(), model);
    if (labels.by_sample) throw usage_error("--labels: training takes classes in one array, not a folder or several");
    training->labels = labels.array();
    options.refine.push_back(requant::finetuning(*training));
  }
  std::optional<requant::calibration_statistics> gathered;
  if (!given.calibration.statistics.empty()) gathered = requant::load_statistics(given.calibration.statistics);
  if (!given.output.empty()) requant::check_model_writable(given.output);  // now that all the inputs are known
  check_reports(given);

  quantized_model made{.target = options.target.name};
  made.result = within(given.model.name(), [&] {
    if (!samples) return requant::quantize(model, gathered.value(), options);
    return gathered ? requant::quantize(model, *gathered, samples->source(), options)
                    : requant::quantize(model, samples->source(), options);
  });
  if (samples && (wants_report(given) || given.report.may_follow))
    made.report_samples = report_samples_of(samples->source());
  return made;
}

}  // namespace

requant::finetune_options training_of(const arguments& given) {
  requant::finetune_options training;
  training.epochs = given.finetune.epochs.value_or(training.epochs);
  training.batch_size = given.finetune.batch_size.value_or(training.batch_size);
  training.learning_rate = given.finetune.learning_rate.value_or(training.learning_rate);
  as_usage("--learning-rate", [&] { return requant::finetuning(training); });
  return training;
}

quantized_model quantize_as_asked(const arguments& given, std::optional<requant::finetune_options> training,
                                  const progress_function& progress) {
  requant::quantize_options options = options_of(given, training.has_value());
  check_reports(given);

  const machine cpu(given.machine);
  options.running = cpu.options();
  options.progress = progress;
  requant::graph model = load(given.model);
  if (needs_fixed_shapes(given, options) && given.data.has_samples()) {
    fix_input_shapes(model, sample_set(given.data, model).sample(0));
  }
  return quantize_loaded(given, model, std::move(options), std::move(training));
}

}  // namespace cli
