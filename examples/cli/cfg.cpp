// requant --cfg, --field and --plugin: the Compass Optimizer's command line.
#include "cfg.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "machine.hpp"
#include "progress.hpp"
#include "refinements.hpp"
#include "warning.hpp"
#include "words.hpp"

namespace cli {
namespace {

requant::compass_result run_job(const arguments& given) {
  const requant::compass_fields fields = requant::read_compass_fields(given.cfg);
  const machine cpu(given.machine);
  progress_bar bar;
  const requant::compass_options options = compass_options_for(cpu.options(), bar.shower());
  return within(given.cfg.string(), [&] { return requant::run_compass_job(fields, options); });
}

void print_least_similar(std::vector<requant::layer_similarity> layers) {
  constexpr std::size_t most_shown = 5;
  if (!layers.empty()) std::cout << "least similar layers (cosine, mean squared error)\n";
  for (std::size_t shown = 0; shown < most_shown && !layers.empty(); ++shown) {
    const auto least = std::ranges::min_element(layers, {}, &requant::layer_similarity::cosine);
    std::cout << "  " << std::fixed << std::setprecision(6) << least->cosine << "  " << std::scientific
              << std::setprecision(2) << least->mean_squared_error << "  " << least->name << '\n';
    layers.erase(least);
  }
}

/// Neighbours with the same summary share it.
template <class Maker>
void print_catalogue(const char* title, const requant::catalogue<Maker>& known) {
  std::cout << title << '\n';
  const auto& entries = known.entries();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    std::cout << "  " << entries[i].name << '\n';
    if (i + 1 == entries.size() || entries[i + 1].summary != entries[i].summary) {
      std::cout << "      " << entries[i].summary << '\n';
    }
  }
}

}  // namespace

requant::compass_options compass_options_for(const requant::plan_options& running, progress_function progress) {
  requant::compass_options options;
  options.make_refinement = make_refinement;
  options.running = running;
  options.progress = std::move(progress);
  return options;
}

void follow_cfg(const arguments& given) {
  const requant::compass_result result = run_job(given);
  for (const std::string& note : result.notes) {
    std::cout << note << '\n';
  }
  for (const std::filesystem::path& file : result.files) {
    std::cout << "wrote " << file.string() << '\n';
  }
  print_least_similar(result.layers);
  for (const requant::compass_score& score : result.scores) {
    std::cout << requant::to_string(score) << '\n';
  }
  std::ranges::for_each(result.warnings, warn);
}

void list_fields() { std::cout << requant::compass_field_table(); }

void list_plugins() {
  const requant::compass_options builtin;
  print_catalogue("Data sets", builtin.datasets);
  print_catalogue("\nMetrics (those of Compass, from TopKMetric on, serve only --cfg)", builtin.metrics);
}

}  // namespace cli
