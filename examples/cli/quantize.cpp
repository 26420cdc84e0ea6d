// requant quantize
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <span>
#include <string>
#include <string_view>

#include <requant/pipeline/feedback.hpp>
#include <requant/pipeline/quantize.hpp>
#include <requant/pipeline/summary.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "progress.hpp"
#include "refinements.hpp"

namespace cli {
namespace {

namespace detail = requant::detail;

requant::arithmetic_kind arithmetic_called(const std::string& name) {
  const auto& names = detail::arithmetic_names;
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw usage_error(
        detail::text("--arithmetic: '", name, "' is not one of ", std::vector(names.begin(), names.end())));
  }
  return static_cast<requant::arithmetic_kind>(found - names.begin());
}

requant::weight_bound bound_called(const std::string& name) {
  if (name.empty()) return requant::weight_bound::none;
  return name == "pairs" ? requant::weight_bound::pairs : requant::weight_bound::quads;
}

requant::quantize_result quantize_on_samples(const arguments& given, requant::quantize_options options) {
  const requant::graph model = load(given.model);
  const auto samples = open_data(given.data, model, "");
  progress_bar bar;
  options.progress = [&](std::string_view stage, std::size_t done, std::size_t total) { bar.show(stage, done, total); };

  return detail::within(given.model.path.string(), [&] {
    if (given.data.carried.empty()) return requant::quantize(model, *samples, options);
    requant::session in_float(model, options.running);
    requant::carried_data with_states(*samples, in_float, carried(given.data));
    return requant::quantize(model, with_states, options);
  });
}

void print_worst_layers(std::span<const requant::layer_damage> layers) {
  constexpr std::size_t most_shown = 5;
  if (!layers.empty()) std::cout << "worst layers\n";
  for (const requant::layer_damage& layer : layers.first(std::min(layers.size(), most_shown))) {
    std::cout << std::setw(8) << layer.sqnr_db << " dB " << std::setw(3) << layer.bits << " bits  " << layer.name
              << " (" << layer.op << ")\n";
  }
}

}  // namespace

void quantize(const arguments& given) {
  const std::string& scheme = given.quantize.scheme;
  if (!scheme.empty()) as_usage("--scheme", [&] { return detail::parse_scheme(scheme); });
  const requant::arithmetic_kind arithmetic = arithmetic_called(given.quantize.arithmetic);
  const std::vector<requant::refinement> refinements = refinements_of(given);
  check_output(given.output);

  const machine cpu(given.machine);
  const requant::quantize_result result = quantize_on_samples(given, {.scheme = scheme,
                                                                      .arithmetic = arithmetic,
                                                                      .bound = bound_called(given.quantize.bound),
                                                                      .running = cpu.options(),
                                                                      .refine = refinements,
                                                                      .seed = given.refine.seed});
  const std::size_t size_before = std::filesystem::file_size(given.model.path);
  save(result.model, given.output);

  for (const std::string& note : result.notes) {
    std::cout << note << '\n';
  }
  std::cout << std::fixed << std::setprecision(1) << "wrote        " << given.output.string() << '\n'
            << "size         " << describe_bytes(std::filesystem::file_size(given.output)) << ", from "
            << describe_bytes(size_before) << '\n'
            << "float nodes  " << requant::float_nodes(result.model).size() << '\n'
            << "output SQNR  " << result.sqnr_db << " dB on the calibration samples\n";
  print_worst_layers(result.layers);
  for (const std::string& warning : result.warnings) {
    std::cerr << "requant: warning: " << warning << '\n';
  }
}

}  // namespace cli
