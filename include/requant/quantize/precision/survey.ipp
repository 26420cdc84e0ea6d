// Finding the sites, and rounding them in runs of the float model.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <requant/core/stable_sort.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/convert/range_owner.hpp>
#include <requant/quantize/precision/survey.hpp>

namespace requant::detail {

/// Measures the rounding of the sites' values without changing the run.
REQUANT_LAZY class own_noise_observer final : public value_observer {
 public:
  REQUANT_LAZY explicit own_noise_observer(std::span<rounding_site> sites) {
    for (rounding_site& site : sites) {
      if (!site.is_weights()) meters_[site.value].first = &site;
    }
  }

 private:
  void see(const std::string& name, const operand&, std::span<float> reals) override {
    const auto found = meters_.find(name);
    if (found == meters_.end()) return;
    auto& [site, meter] = found->second;
    rounded_.assign(reals.begin(), reals.end());
    round_through(rounded_, site->rounds_to);
    meter.add(reals, rounded_);
    site->own_noise = meter.ratio();
  }

  std::unordered_map<std::string_view, std::pair<rounding_site*, noise_meter>> meters_;
  std::vector<float> rounded_;
};

/// Rounds the values of some sites, and lets the run go on from there.
REQUANT_LAZY class rounding_injector final : public value_observer {
 public:
  REQUANT_LAZY explicit rounding_injector(std::span<rounding_site* const> sites) {
    for (const rounding_site* site : sites) {
      grids_.emplace(site->value, &site->rounds_to);
    }
  }

 private:
  void see(const std::string& name, const operand&, std::span<float> reals) override {
    if (const auto found = grids_.find(name); found != grids_.end()) round_through(reals, *found->second);
  }

  std::unordered_map<std::string_view, const quantization*> grids_;
};

/// What 16-bit operands add to a node's work. A matrix product only gives up its byte multiplies, and a dense 3x3
/// convolution also Winograd. A sum can no longer be part of the layer before it. Other nodes move twice the bytes.
REQUANT_LAZY double widening_work(const node& subject, const calibration& calibrated) {
  constexpr std::int64_t fewest_winograd_channels = 8;
  const double work = work_of(subject, calibrated);
  if (subject.is<ops::linear>()) return 0.3 * work;
  if (subject.is<ops::add>()) return 5 * work;
  const tensor* filter =
      subject.is<ops::conv>() ? calibrated.fused().values[subject.inputs[1]].constant.get() : nullptr;
  if (filter == nullptr || filter->size() == 0) return work;
  const std::int64_t channels = filter->extents().back();
  const std::int64_t taps = static_cast<std::int64_t>(filter->size()) / filter->extents().front() / channels;
  if (taps == 1) return 0.3 * work;
  const shape strides = subject.as<window_attributes>().strides;
  const bool is_unstrided = std::ranges::all_of(strides, [](std::int64_t stride) { return stride == 1; });
  return taps == 9 && is_unstrided && channels >= fewest_winograd_channels ? 2 * work : work;
}

/// How many of 16 bits one operand of a layer with these weights can use while its sums surely fit 32 bits. Wider
/// sums take several times as long, for bits that are far below the noise of the rest. Narrow weights count as 8 bits,
/// which they may yet get.
REQUANT_LAZY int bits_for_fast_sums(const value& quantized) {
  const tensor& weights = *quantized.constant;
  const int growth = quantized.quantized ? std::max(8 - quantized.quantized->codes.bits(), 0) : 0;
  const std::vector<std::int32_t> codes = to_vector<std::int32_t>(weights);
  const std::size_t row = codes.size() / std::max<std::size_t>(static_cast<std::size_t>(weights.extents().front()), 1);
  std::uint64_t heaviest = 0;
  for (std::size_t first = 0; first < codes.size(); first += row) {
    const auto add = [](std::uint64_t sum, std::int32_t code) {
      return sum + static_cast<std::uint64_t>(std::abs(code));
    };
    heaviest = std::max(heaviest, std::accumulate(&codes[first], &codes[first] + row, std::uint64_t{0}, add));
  }
  return std::clamp(31 - growth - static_cast<int>(std::bit_width(heaviest)), 12, 16);
}

REQUANT_API damage_survey::damage_survey(calibration& calibrated, const graph& quantized)
    : calibrated_(calibrated), total_work_(work_of(calibrated)) {
  find_sites(quantized);
  own_noise_observer<> watcher(sites_);
  for (const calibration::check& sample : first_checks(cheap_work / total_work_)) {
    calibrated.run_watched(sample.inputs, watcher);
  }
}

REQUANT_API void damage_survey::rank() {
  const double run_work =
      std::max(total_work_, least_node_work * static_cast<double>(calibrated_.reference().nodes.size()));
  const double runs = std::max(affordable_work / run_work, static_cast<double>(calibrated_.samples()) / 2);
  std::map<std::string, std::vector<rounding_site*>> groups;
  for (rounding_site& site : sites_) {
    const std::string own = site.is_weights() ? "weights of " + site.node : "value " + site.value;
    groups[runs >= static_cast<double>(sites_.size()) ? own : site.role].push_back(&site);
  }
  std::size_t done = 0;
  for (const auto& named : groups) {
    const std::vector<rounding_site*>& group = named.second;
    const double damage = measure_at_outputs(group, first_checks(runs / static_cast<double>(groups.size())));
    const auto add_own = [](double sum, const rounding_site* site) { return sum + site->own_noise; };
    const double own_noise = std::accumulate(group.begin(), group.end(), 1e-30, add_own);
    for (rounding_site* site : group) {
      site->output_noise = damage * site->own_noise / own_noise;
    }
    calibrated_.report("measuring layers", ++done, groups.size());
  }
  sort_stably(sites_, std::greater{}, &rounding_site::output_noise);
}

REQUANT_API std::span<const calibration::check> damage_survey::first_checks(double count) const {
  const auto checks = calibrated_.checks();
  return checks.first(static_cast<std::size_t>(std::min(std::max(count, 1.0), static_cast<double>(checks.size()))));
}

REQUANT_API void damage_survey::find_sites(const graph& quantized) {
  std::unordered_map<std::string_view, const quantization*> codes;
  std::unordered_map<std::string_view, const value*> weights;
  std::unordered_map<std::string_view, const node*> recurrent;
  for (const node& current : quantized.nodes) {
    if (calibrated_.operators().has(current, trait::recurrent)) recurrent[current.name] = &current;
    if (!current.has_output(0) || !quantized.values[current.outputs[0]].quantized) continue;
    const std::string& name = current.is<ops::quantize>() ? quantized.values[current.inputs[0]].name : current.name;
    const bool keeps_codes = current.has_input(0) && quantized.values[current.inputs[0]].quantized ==
                                                         quantized.values[current.outputs[0]].quantized;
    if (!keeps_codes && !current.is<ops::identity>()) codes[name] = &*quantized.values[current.outputs[0]].quantized;
    if (has_integer_weights(current, quantized)) weights[name] = &quantized.values[current.inputs[1]];
  }

  const graph& model = calibrated_.fused();
  const std::vector<double> work = work_around_values(model);
  const std::vector<std::string> readers = reading_operators(model, calibrated_.operators());
  const auto add_value_site = [&](const std::string& name, const std::string& op, value_id id) {
    const auto found = codes.find(name);
    if (found == codes.end() || found->second->codes.bits() >= 16 || !found->second->is_per_tensor()) return;
    const std::string role = text(op, " to ", readers[id]);
    sites_.push_back({name, op, model.values[id].name, role, *found->second, work[id] / total_work_});
  };
  for (const value_id id : model.inputs) {
    add_value_site(model.values[id].name, "input", id);
  }
  for (const node& current : model.nodes) {
    if (current.has_output(0)) add_value_site(current.name, current.op, current.outputs[0]);
    if (const auto found = weights.find(current.name); found != weights.end())
      add_weights_site(current, 1, *found->second, 16);
    if (const auto found = recurrent.find(current.name); found != recurrent.end()) {
      for (const std::size_t operand : {1, 2}) {
        add_weights_site(current, operand, quantized.values[found->second->inputs[operand]], 8);
      }
    }
  }
  limit_widths(quantized);
}

REQUANT_API void damage_survey::limit_widths(const graph& quantized) {
  std::unordered_map<std::string_view, rounding_site*> of_weights;
  std::unordered_map<std::string_view, rounding_site*> of_values;
  for (rounding_site& site : sites_) {
    (site.is_weights() ? of_weights[site.node] : of_values[site.value]) = &site;
  }
  const std::vector<std::string> owners = range_owners(quantized);
  for (const node& layer : quantized.nodes) {
    if (!has_integer_weights(layer, quantized)) continue;
    const std::string& input = owners[layer.inputs[0]];
    const int bits = bits_for_fast_sums(quantized.values[layer.inputs[1]]);
    rounding_site* const own = of_weights[layer.name];
    if (own != nullptr && !input.empty()) own->multiplies = input;
    for (rounding_site* site : {own, of_values[input]}) {
      if (site != nullptr) site->widest_bits = std::min(site->widest_bits, bits);
    }
  }
}

REQUANT_API bool damage_survey::has_integer_weights(const node& layer, const graph& quantized) const {
  return calibrated_.operators().at(layer).rule == quantize_rule::weighted &&
         quantized.values[layer.outputs[0]].quantized;
}

REQUANT_API void damage_survey::add_weights_site(const node& layer, std::size_t operand, const value& codes,
                                                 int enough_bits) {
  if (!codes.constant || !codes.quantized || codes.quantized->codes.bits() >= enough_bits) return;
  const graph& model = calibrated_.fused();
  noise_meter meter;
  meter.add(to_vector<float>(*model.values[layer.inputs[operand]].constant),
            dequantize_tensor(*codes.constant, *codes.quantized).values<float>());
  sites_.push_back({layer.name,
                    layer.op,
                    {},
                    text(layer.op, " weights ", layer.is<ops::linear>() ? codes.constant->extents() : shape{}),
                    *codes.quantized,
                    widening_work(layer, calibrated_) / total_work_,
                    meter.ratio()});
  sites_.back().multiplies = model.values[layer.inputs[0]].name;
  sites_.back().operand = operand;
  sites_.back().elements = codes.constant->size();
}

REQUANT_API std::vector<double> damage_survey::work_around_values(const graph& model) {
  std::vector<double> work(model.values.size());
  for (const node& current : std::views::reverse(model.nodes)) {
    const double own = widening_work(current, calibrated_);
    const bool passes_on =
        current.has_output(0) && calibrated_.operators().at(current).rule == quantize_rule::pass_through;
    for (const value_id id : current.inputs) {
      if (id != no_value) work[id] += own + (passes_on ? work[current.outputs[0]] : 0);
    }
  }
  return work;
}

REQUANT_API double damage_survey::measure_at_outputs(std::span<rounding_site* const> group,
                                                     std::span<const calibration::check> checks) const {
  if (group.front()->is_weights())
    return calibrated_.output_noise(with_rounded_weights(group), checks).contrast().ratio();
  noise_meter meter;
  rounding_injector<> injector(group);
  for (const calibration::check& sample : checks) {
    calibration::compare(sample.outputs, calibrated_.run_watched(sample.inputs, injector), meter);
  }
  return meter.contrast().ratio();
}

REQUANT_API graph damage_survey::with_rounded_weights(std::span<rounding_site* const> group) const {
  graph model = calibrated_.reference();
  std::unordered_map<std::string_view, node*> layers;
  for (node& layer : model.nodes) {
    layers.emplace(layer.name, &layer);
  }
  for (const rounding_site* site : group) {
    value_id& weights = layers.at(site->node)->inputs[site->operand];
    const tensor codes = quantize_tensor(*model.values[weights].constant, site->rounds_to);
    weights = model.add_constant(site->node, dequantize_tensor(codes, site->rounds_to));
  }
  return model;
}

}  // namespace requant::detail
