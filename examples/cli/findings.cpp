#include "findings.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iomanip>
#include <ostream>
#include <span>
#include <sstream>
#include <vector>

#include <requant/analysis/summary.hpp>

namespace cli {
namespace {

void print_outputs(std::ostream& out, const requant::quantize_result& result) {
  constexpr std::size_t most_shown = 12;
  if (std::isnan(result.sqnr_db)) return;
  out << "output SQNR  " << result.sqnr_db << " dB on " << result.judged_samples
      << (result.were_held_aside ? " samples held aside\n" : " calibration samples\n");

  std::vector<requant::output_accuracy> outputs = result.outputs;
  if (outputs.size() == 1 && !outputs.front().other_lengths_db) return;
  if (outputs.size() > most_shown) std::ranges::sort(outputs, {}, &requant::output_accuracy::sqnr_db);
  for (const requant::output_accuracy& output : std::span(outputs).first(std::min(outputs.size(), most_shown))) {
    out << std::setw(8) << output.sqnr_db << " dB  " << output.name;
    if (output.other_lengths_db) out << " (" << *output.other_lengths_db << " dB at other lengths)";
    out << '\n';
  }
  if (outputs.size() > most_shown) out << "             and " << outputs.size() - most_shown << " better outputs\n";
}

void print_worst_layers(std::ostream& out, std::span<const requant::layer_damage> layers) {
  constexpr std::size_t most_shown = 5;
  if (!layers.empty()) out << "worst layers\n";
  for (const requant::layer_damage& layer : layers.first(std::min(layers.size(), most_shown))) {
    out << std::setw(8) << layer.sqnr_db << " dB " << std::setw(3) << layer.bits << " bits  " << layer.name << " ("
        << layer.op << ")\n";
  }
}

}  // namespace

std::string describe_notes(const requant::quantize_result& result) {
  std::string lines;
  for (const std::string& note : result.notes) {
    lines += note + '\n';
  }
  return lines;
}

std::string describe_accuracy(const requant::quantize_result& result) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(1) << "float nodes  " << requant::float_nodes(result.model).size() << '\n';
  print_outputs(out, result);
  print_worst_layers(out, result.layers);
  return out.str();
}

}  // namespace cli
