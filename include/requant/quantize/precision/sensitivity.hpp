// Measuring what rounding each value, or each layer's weights, does on its own.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/convert/range_owner.hpp>

namespace requant::detail {

/// A place where an integer model rounds: a computed value with a range of its own, or a layer's weights.
struct rounding_site {
  std::string node;  ///< the node that computes the value or owns the weights
  std::string op;
  std::string value;  ///< empty for weights
  std::string role;   ///< the same for the like sites of repeated blocks
  quantization rounds_to;
  double cost = 0;           ///< what widening it adds to the model's work, as a share of that
  double own_noise = 0;      ///< the rounding error's energy over the signal's, at the site itself
  double output_noise = 0;   ///< the same at the model's outputs, if nothing else were rounded
  int widest_bits = 16;      ///< what it gets if it is widened
  std::string multiplies;    ///< for weights, the value that they multiply
  std::size_t operand = 1;   ///< for weights, which of the node's inputs they are
  std::size_t elements = 0;  ///< for weights, how many they are

  bool is_weights() const noexcept { return value.empty(); }
};

inline namespace REQUANT_TARGET {

/// Replaces each number with the nearest that `to` can stand for.
template <architecture Arch = best_arch>
void round_through(std::span<float> numbers, const quantization& to) {
  // Signed storage holds any codes once they are shifted to start at its lowest.
  const auto shift = static_cast<std::int32_t>(qint<16>::codes.min - to.codes.min);
  const affine map{to.per_tensor().scale, to.per_tensor().zero_point + shift};
  std::vector<std::int16_t> codes(numbers.size());
  kernels::quantize<qint<16>, Arch>(numbers, map, codes, {to.codes.min + shift, to.codes.max + shift});
  kernels::dequantize<qint<16>, Arch>(codes, map, numbers);
}

}  // namespace REQUANT_TARGET

/// Measures the rounding of the sites' values without changing the run.
class own_noise_observer final : public value_observer {
 public:
  explicit own_noise_observer(std::span<rounding_site> sites) {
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
class rounding_injector final : public value_observer {
 public:
  explicit rounding_injector(std::span<rounding_site* const> sites) {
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

/// The mean size of a computed value; 0 if calibration never saw it.
inline double elements_of(const value& subject, const model_statistics& statistics) {
  const auto found = statistics.find(subject.name);
  return found == statistics.end()
             ? 0
             : static_cast<double>(found->second.elements) / static_cast<double>(found->second.samples);
}

/// Roughly how many multiply-adds, or their equivalent in time, one run of a node takes.
inline double work_of(const node& subject, const calibration& calibrated) {
  constexpr double per_element = 16;
  const graph& model = calibrated.fused();
  if (!subject.has_output(0)) return 0;
  const tensor* weights = subject.has_input(1) ? model.values[subject.inputs[1]].constant.get() : nullptr;
  const bool is_weighted = weights != nullptr && weights->rank() >= 2 && weights->size() > 0 &&
                           !only_moves_data(subject, calibrated.operators());
  const double taps =
      is_weighted ? static_cast<double>(weights->size()) / static_cast<double>(weights->extents()[0]) : 0;
  return elements_of(model.values[subject.outputs[0]], calibrated.statistics()) * (per_element + taps);
}

/// The same for one run of a whole model; at least 1.
inline double work_of(const calibration& calibrated) {
  double work = 1;
  for (const node& current : calibrated.fused().nodes) {
    work += work_of(current, calibrated);
  }
  return work;
}

/// What 16-bit operands add to a node's work. A matrix product only gives up its byte multiplies, and a dense 3x3
/// convolution also Winograd. A sum can no longer be part of the layer before it. Other nodes move twice the bytes.
inline double widening_work(const node& subject, const calibration& calibrated) {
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
inline int bits_for_fast_sums(const value& quantized) {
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

class damage_survey {
 public:
  /// Finds the sites of fewer than 16 bits in `quantized`, which `calibrated` made, and measures their own noise.
  damage_survey(calibration& calibrated, const graph& quantized)
      : calibrated_(calibrated), total_work_(work_of(calibrated)) {
    find_sites(quantized);
    own_noise_observer watcher(sites_);
    for (const calibration::check& sample : first_checks(cheap_work / total_work_)) {
      calibrated.run_watched(sample.inputs, watcher);
    }
  }

  std::span<const rounding_site> sites() const noexcept { return sites_; }

  /// Orders the sites by their damage to the outputs, the worst first. That takes float runs, which may last a few
  /// seconds or half as long as calibration did. If that is too few for a run a site, the sites that play the same role
  /// in different blocks are rounded together, and share the damage in proportion to their own noise.
  void rank() {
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

 private:
  // In multiply-adds: a small fraction of a second, and a few seconds.
  static constexpr double cheap_work = 1e9;
  static constexpr double affordable_work = 6e10;
  // What planning and watching a node cost, however small it is.
  static constexpr double least_node_work = 1e5;

  std::span<const calibration::check> first_checks(double count) const {
    const auto checks = calibrated_.checks();
    return checks.first(static_cast<std::size_t>(std::min(std::max(count, 1.0), static_cast<double>(checks.size()))));
  }

  void find_sites(const graph& quantized) {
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

  /// Ties each layer's weights to the site of what they multiply, which may lie behind a transpose or a pool.
  void limit_widths(const graph& quantized) {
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

  bool has_integer_weights(const node& layer, const graph& quantized) const {
    return calibrated_.operators().at(layer).rule == quantize_rule::weighted &&
           quantized.values[layer.outputs[0]].quantized;
  }

  void add_weights_site(const node& layer, std::size_t operand, const value& codes, int enough_bits) {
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

  /// For each value, what widening it adds to the nodes that read it, or read it rearranged.
  std::vector<double> work_around_values(const graph& model) {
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

  double measure_at_outputs(std::span<rounding_site* const> group, std::span<const calibration::check> checks) const {
    if (group.front()->is_weights())
      return calibrated_.output_noise(with_rounded_weights(group), checks).contrast().ratio();
    noise_meter meter;
    rounding_injector injector(group);
    for (const calibration::check& sample : checks) {
      calibration::compare(sample.outputs, calibrated_.run_watched(sample.inputs, injector), meter);
    }
    return meter.contrast().ratio();
  }

  graph with_rounded_weights(std::span<rounding_site* const> group) const {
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

  calibration& calibrated_;
  double total_work_;
  std::vector<rounding_site> sites_;
};

}  // namespace requant::detail
