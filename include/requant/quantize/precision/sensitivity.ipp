// Finding the sites, and rounding them in runs of the float model.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <requant/core/some_names.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/kernels/table/conversion.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/quantize/precision/sensitivity.hpp>

namespace requant::detail {

/// Replaces each number with the nearest that `to` can stand for.
REQUANT_LAZY void round_through(std::span<float> numbers, const quantization& to) {
  // Signed storage holds any codes once they are shifted to start at its lowest.
  const auto shift = static_cast<std::int32_t>(qint<16>::codes.min - to.codes.min);
  const affine map{to.per_tensor().scale, to.per_tensor().zero_point + shift};
  std::vector<std::int16_t> codes(numbers.size());
  kernels_for<quantize_kernels>(isa::best).quantize(numbers.data(), map, {to.codes.min + shift, to.codes.max + shift},
                                                    target_of(std::span(codes)), codes.size());
  kernels_for<dequantize_kernels>(isa::best).dequantize(source_of<std::int16_t>(codes), map, numbers.data(),
                                                        codes.size());
}

/// Measures the rounding of the sites' values without changing the run.
REQUANT_LAZY class own_noise_observer final : public value_observer {
 public:
  REQUANT_LAZY explicit own_noise_observer(std::span<rounding_site> sites) {
    for (rounding_site& site : sites) {
      if (!site.is_weights()) meters_[site.value].site = &site;
    }
  }

 private:
  void see(const std::string& name, const operand&, std::span<float> reals) override {
    const auto found = meters_.find(name);
    if (found == meters_.end() || reals.empty()) return;
    auto& [site, meter, magnitudes, count] = found->second;
    rounded_.assign(reals.begin(), reals.end());
    round_through(rounded_, site->rounds_to);
    // The codes before a Table leave out the ends where its function is flat.
    held_.assign(reals.begin(), reals.end());
    if (site->readers.size() == 1 && site->readers.front()->source->template is<ops::table>()) {
      const real_range range = range_of(site->rounds_to);
      std::ranges::for_each(held_, [&](float& number) { number = std::clamp(number, range.min, range.max); });
    }
    meter.add(held_, rounded_);
    site->own_noise = meter.ratio();
    for (const float number : held_) {
      if (std::isfinite(number)) magnitudes += std::abs(number);
    }
    count += static_cast<double>(held_.size());
    site->usual_noise = noise_meter{magnitudes * magnitudes / count, meter.noise}.ratio();
  }

  struct site_meter {
    rounding_site* site = nullptr;
    noise_meter meter{};
    double magnitudes = 0;
    double count = 0;
  };

  std::unordered_map<std::string_view, site_meter> meters_;
  std::vector<float> held_;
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

/// The nodes of an integer model by their names, which are those of the float model's.
class integer_twins {
 public:
  REQUANT_LAZY explicit integer_twins(const graph& integer) {
    for_each_part(integer, [&](const graph& part) {
      std::ranges::for_each(part.nodes, [&](const node& twin) { twins_.try_emplace(twin.name, &twin, &part); });
    });
  }

  /// Calls `action(index, grid)` for each matrix of `source` that became codes. Biases and gains have bits to spare.
  template <class Action>
  void for_each_matrix(const node& source, const graph& part, const Action& action) const {
    const auto found = twins_.find(source.name);
    if (found == twins_.end()) return;
    const auto [twin, twin_part] = found->second;
    for (std::size_t index = 0; index < std::min({source.inputs.size(), twin->inputs.size(), std::size_t{3}});
         ++index) {
      if (!source.has_input(index) || !twin->has_input(index)) continue;
      const shared_tensor& reals = part.values[source.inputs[index]].constant;
      const value& codes = twin_part->values[twin->inputs[index]];
      if (!reals || !is_floating(reals->type()) || reals->rank() < 2 || !codes.constant || !codes.quantized) continue;
      if (codes.constant->extents() == reals->extents() && size_of(codes.type) <= 2) action(index, *codes.quantized);
    }
  }

 private:
  std::unordered_map<std::string_view, std::pair<const node*, const graph*>> twins_;
};

REQUANT_LAZY tensor rounded_on(const tensor& reals, const quantization& grid) {
  return converted(dequantize_tensor(quantize_tensor(reals, grid), grid), reals.type());
}

/// A large matrix is taken to be like its first rows.
REQUANT_LAZY void add_weight_noise(const tensor& weights, const quantization& grid, noise_meter& meter) {
  constexpr std::size_t enough = 1 << 14;
  std::vector<float> reals(std::min(weights.size(), enough));
  convert_elements(weights.type(), weights.bytes().data(), dtype::float32, reinterpret_cast<std::byte*>(reals.data()),
                   reals.size());
  std::vector<float> rounded(reals.size());
  for_each_run(grid, weights.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
    for (std::size_t i = first; i < std::min(first + count, reals.size()); ++i) {
      rounded[i] = static_cast<float>(map.dequantize(map.quantize(reals[i], grid.codes)));
    }
  });
  meter.add(reals, rounded);
}

REQUANT_LAZY std::optional<rounding_site> weights_site(const timed_node& timed, const integer_twins& twins) {
  const node& layer = *timed.source;
  rounding_site site{
      .node = layer.name, .op = layer.op, .value = {}, .role = layer.op + " weights", .writers = {&timed}};
  noise_meter meter;
  twins.for_each_matrix(layer, *timed.part, [&](std::size_t index, const quantization& grid) {
    const tensor& weights = *timed.operand(layer.inputs[index]).constant;
    if (site.elements == 0) site.rounds_to = grid;
    site.elements += weights.size();
    site.role += text(" ", layer.is<ops::linear>() ? weights.extents() : shape{});
    add_weight_noise(weights, grid, meter);
  });
  site.own_noise = site.usual_noise = meter.ratio();
  return site.elements > 0 ? std::optional(std::move(site)) : std::nullopt;
}

REQUANT_API std::string some_sites(std::span<const rounding_site> sites) {
  std::vector<std::string> names;
  for (const rounding_site& site : sites) {
    names.push_back(site.is_weights() ? site.node + " (weights)" : site.node);
  }
  return some_names(names);
}

/// Ties each site of a value to the nodes that write and read its codes, and names it after the one that computes it.
REQUANT_LAZY void connect_sites(std::vector<rounding_site>& sites, const time_model& times, const conversion_log& log,
                                const registry& operators) {
  std::unordered_map<std::string_view, rounding_site*> by_value;
  std::ranges::for_each(sites, [&](rounding_site& site) { by_value.emplace(site.value, &site); });
  for (const timed_node& timed : times.nodes()) {
    const auto site_of = [&](value_id id) -> rounding_site* {
      const auto owner = id == no_value ? log.owners.end() : log.owners.find(timed.operand(id).name);
      const auto found = owner == log.owners.end() ? by_value.end() : by_value.find(owner->second);
      return found == by_value.end() ? nullptr : found->second;
    };
    for (const value_id id : timed.source->inputs) {
      rounding_site* const site = site_of(id);
      if (site == nullptr || (!site->readers.empty() && site->readers.back() == &timed)) continue;
      site->readers.push_back(&timed);
      if (site->role.empty() && !only_moves_data(*timed.source, operators)) site->role = timed.source->op;
    }
    for (const value_id id : timed.source->outputs) {
      rounding_site* const site = site_of(id);
      if (site == nullptr) continue;
      site->writers.push_back(&timed);
      if (timed.operand(id).name != site->value) continue;
      site->node = timed.source->name;
      site->op = timed.source->op;
    }
  }
  std::ranges::for_each(sites, [](rounding_site& site) { site.role = text(site.op, " to ", site.role); });
}

REQUANT_API std::vector<rounding_site> find_sites(calibration& calibrated, const time_model& times, const trial& made,
                                                  int too_many_bits) {
  constexpr double cheap_work = 1e9;
  std::vector<rounding_site> sites;
  for (const auto& [name, grid] : made.log.grids) {
    if (grid.codes.bits() < too_many_bits && grid.is_per_tensor()) sites.push_back({name, "input", name, {}, grid});
  }
  connect_sites(sites, times, made.log, calibrated.operators());
  own_noise_observer<> watcher(sites);
  const auto count = static_cast<std::size_t>(std::clamp(cheap_work / times.plain(), 1.0, 16.0));
  calibrated.run_watched(calibrated.pool().first(std::min(count, calibrated.pool().size())), watcher);

  const integer_twins twins(made.model);
  for (const timed_node& timed : times.nodes()) {
    std::optional<rounding_site> site = weights_site(timed, twins);
    if (site && site->bits() < too_many_bits) sites.push_back(std::move(*site));
  }
  return sites;
}

REQUANT_LAZY graph with_rounded_weights(graph model, std::span<rounding_site* const> group,
                                        const integer_twins& twins) {
  name_set layers;
  std::ranges::for_each(group, [&](const rounding_site* site) { layers.insert(site->node); });
  for_each_part(model, [&](graph& part) {
    for (node& layer : part.nodes) {
      if (!layers.contains(layer.name)) continue;
      twins.for_each_matrix(layer, part, [&](std::size_t index, const quantization& grid) {
        layer.inputs[index] =
            part.add_constant(layer.name, rounded_on(*part.values[layer.inputs[index]].constant, grid));
      });
    }
  });
  return model;
}

REQUANT_API void rank_sites(std::vector<rounding_site>& sites, const trial& made, const calibration& calibrated,
                            judge& measure, double work) {
  constexpr double least_node_work = 1e4;  // to watch one, however small it is
  constexpr double enough_runs = 8;
  constexpr double cheap_work = 1e8;
  constexpr double left_by_tuning = 0.5;  // of the noise of plainly rounded weights
  const double run_work =
      std::max(work_of(calibrated), least_node_work * static_cast<double>(calibrated.reference().nodes.size()));
  const double preparation_work = preparation_work_of(calibrated);
  const double runs = work / (run_work + preparation_work / 16);

  std::map<std::string, std::vector<rounding_site*>> groups;
  for (rounding_site& site : sites) {
    // Weights need a plan of their own, which for a large model is not worth what 16 bits can lose.
    if (site.is_weights() && site.bits() >= wide_bits && preparation_work > work / 4) continue;
    const std::string own = site.is_weights() ? "weights of " + site.node : "value " + site.value;
    groups[runs >= static_cast<double>(sites.size()) ? own : site.role].push_back(&site);
  }
  const judge::selection checks = measure.worst_checks(
      made.judged, std::min(runs / static_cast<double>(groups.size()), std::max(enough_runs, cheap_work / run_work)));
  const integer_twins twins(made.model);
  std::size_t done = 0;
  for (const auto& named : groups) {
    const std::vector<rounding_site*>& group = named.second;
    rounding_injector<> injector(group);
    const verdict found = group.front()->is_weights()
                              ? measure(with_rounded_weights(calibrated.reference(), group, twins), checks)
                              : measure(injector, checks);
    const auto add_own = [](double sum, const rounding_site* site) { return sum + site->usual_noise + 1e-30; };
    const double own_noise = std::accumulate(group.begin(), group.end(), 0.0, add_own);
    for (rounding_site* site : group) {
      site->output_noise = found.noise * (site->usual_noise + 1e-30) / own_noise;
      if (site->is_weights() && made.choices.tuned_layers.contains(site->node)) site->output_noise *= left_by_tuning;
    }
    calibrated.report("measuring layers", ++done, groups.size());
  }
  sort_stably(sites, std::greater{}, &rounding_site::output_noise);
}

}  // namespace requant::detail
