// requant lower, and quantize --target
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/layers.hpp>
#include <requant/for_target.hpp>
#include <requant/formats/akida/write.hpp>
#include <requant/model_files.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "interface.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "target.hpp"
#include "words.hpp"

namespace cli {
namespace {

requant::lowering_target target_called(const std::string& name) {
  std::vector<std::string> names;
  for (const requant::lowering_target& target : requant::device_targets(requant::builtin_operators())) {
    if (same_but_for_case(target.name, name)) return target;
    names.push_back(target.name);
  }
  throw usage_error(text("--target: '", name, "' is not one of ", names));
}

bool is_tflite(const std::filesystem::path& path) { return extension_of(path) == ".tflite"; }

/// Such as "exact on uint8 int16": the arithmetic, and the types of the codes that are computed.
std::string describe_codes(const requant::graph& model) {
  std::set<requant::dtype> types;
  for (const requant::value& held : model.values) {
    if (held.quantized && !held.constant) types.insert(held.type);
  }
  std::string words = types.empty() ? "floating point" : text(model.arithmetic, " on");
  for (const requant::dtype type : types) {
    words += text(" ", type);
  }
  return words;
}

void print_passes(const std::vector<requant::applied_pass>& passes) {
  for (const requant::applied_pass& applied : passes) {
    std::cout << "pass        " << applied.name;
    if (!applied.keeps_result && !applied.largest_change) std::cout << ", which may change the result";
    if (applied.largest_change == 0.0) std::cout << ", which kept the result";
    if (applied.largest_change > 0.0) {
      std::cout << ", which moved an output by " << std::setprecision(3) << *applied.largest_change << " at most";
    }
    std::cout << '\n';
  }
}

}  // namespace

requant::quantize_options aimed_at_target(const arguments& given, requant::quantize_options options) {
  std::string name = given.quantize.target.empty() && is_tflite(given.output) ? "litert" : given.quantize.target;
  if (name.empty() && extension_of(given.output) == ".tosa") name = "tosa";
  if (name.empty() && extension_of(given.output) == ".circle") name = "circle";
  if (extension_of(given.output) == ".onnx") options.target.least_stored_bits = 4;
  if (extension_of(given.output) == ".txt") options.target.least_stored_bits = 8;
  if (name.empty()) return requant::with_compass_layers(std::move(options));
  return as_usage("--target", [&] { return requant::for_target(name, options, given.data.has_samples()); });
}

bool needs_fixed_shapes(const arguments& given, const requant::quantize_options& options) {
  const std::optional<requant::lowering_target> device = requant::device_called(options.target.name);
  return needs_fixed_shapes(given.output) || (device && device->needs_fixed_shapes);
}

void save_for(const std::string& target, const requant::graph& model, const std::filesystem::path& path) {
  if (target == "akida" && extension_of(path) == ".onnx") return requant::write_akida_onnx(model, path);
  save(model, path, requant::consumer_called(target).value_or(requant::onnx_consumer::onnxruntime));
}

void lower(const arguments& given) {
  const requant::lowering_target target = target_called(given.lower.target);
  requant::check_model_writable(given.output);
  const requant::graph model = load(given.model);
  const auto samples = given.data.paths.empty() ? nullptr : std::make_unique<sample_set>(given.data, model);
  const machine hardware(given.machine);
  const requant::pass_options options{.opt_level = given.lower.opt_level,
                                      .changes = given.lower.prints_changes ? &std::cout : nullptr,
                                      .verify = samples.get(),
                                      .running = hardware.options()};

  const requant::lower_result result = within(given.model.path.string(), [&] {
    requant::lower_result lowered = requant::lower(model, target, options);
    print_passes(lowered.passes);
    requant::require_accepted(target, lowered.refused);
    return lowered;
  });
  save_for(target.name, result.model, given.output);
  print_interface(result.model, given.output);
  std::cout << "from        " << model.nodes.size() << " nodes, " << describe_codes(model) << '\n'
            << "to          " << result.model.nodes.size() << " nodes, " << describe_codes(result.model) << '\n'
            << "wrote       " << given.output.string() << ", all of which " << target.name << " accepts\n";
}

}  // namespace cli
