#include "calls.hpp"

#include <optional>
#include <utility>

#include <requant/core/limits.hpp>
#include <requant/files/protected_inputs.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/streaming.hpp>

#include "calibrate.hpp"
#include "findings.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "report.hpp"
#include "target.hpp"
#include "warning.hpp"
#include "words.hpp"

namespace cli {
namespace {

/// What the command sets up for its whole process, for one call on one thread.
class call_scope {
 public:
  call_scope(const machine_arguments& machine, const std::filesystem::path& source) : limits_(limits_of(machine)) {
    requant::protected_inputs::add(source);
  }

 private:
  requant::scoped_limits limits_;
  requant::protected_inputs inputs_;
};

/// It still names the file after the program has changed its working directory.
std::filesystem::path lasting(const std::filesystem::path& path) {
  return path.empty() ? path : std::filesystem::absolute(path);
}

}  // namespace

void held_model::give_to(model_arguments& arguments) const {
  arguments.loaded = graph;
  arguments.path = source;
}

void held_model::save(const std::filesystem::path& path) const {
  const requant::protected_inputs inputs;
  requant::protected_inputs::add(source);
  requant::check_model_writable(path);
  save_for(target, *graph, path);
}

held_model held_model::streaming_form(std::int64_t time_axis) const {
  return {std::make_shared<const requant::graph>(requant::streaming_form(*graph, time_axis)), source, target};
}

held_model call_load(const arguments& given) {
  const call_scope scope(given.machine, given.model.path);
  return {std::make_shared<const requant::graph>(load(given.model, {.raw = given.raw})), lasting(given.model.path)};
}

std::string held_result::summary() const { return describe_notes(made.result) + describe_accuracy(made.result); }

void held_result::save_report(const std::filesystem::path& path) {
  const call_scope scope(machine, model.source);
  arguments given;
  given.machine = machine;
  given.model.path = title;
  given.report.files = {path};
  check_reports(given);
  write_reports(given, made);
}

held_result call_quantize(call job, arguments given, const progress_function& progress) {
  const call_scope scope(given.machine, given.model.path);
  kept_warnings warnings;
  given.report.may_follow = true;
  const auto training = job == call::finetune ? std::optional(training_of(given)) : std::nullopt;
  quantized_model made = quantize_as_asked(given, training, progress);
  made.result.warnings.insert(made.result.warnings.begin(), warnings.lines.begin(), warnings.lines.end());
  if (!given.output.empty()) save_for(made.target, made.result.model, given.output);
  write_reports(given, made);
  held_model model{std::make_shared<const requant::graph>(made.result.model), lasting(given.model.path), made.target};
  return {std::move(model), std::move(made), given.machine, given.model.name()};
}

void call_calibrate(const arguments& given, const progress_function& progress) {
  const call_scope scope(given.machine, given.model.path);
  calibrate_as_asked(given, progress);
}

}  // namespace cli
