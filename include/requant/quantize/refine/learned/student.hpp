// A simulated model, or a part of one, with all that it learns.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/quantize/refine/learned/learned_layer.hpp>
#include <requant/quantize/refine/learned/learned_range.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant::detail::train {

/// Until `start`, the network computes what the integer model does.
class student {
 public:
  /// `part` is cut from `simulated.model`. It learns the layers in it that the job covers, and the ranges that nothing
  /// outside it rounds to.
  REQUANT_LAZY student(const simulated_model& simulated, const graph& part, const refinement_job& job,
                       const learning_rules& rules)
      : student(simulated, part, job, rules, choose(simulated, part, job, rules)) {}

  tape& network() noexcept { return network_; }
  bool has_layers() const noexcept { return !layers_.empty(); }

  REQUANT_LAZY void start() { present(false); }

  /// One step down the gradients that have gathered since the last. `progress` goes from 0 to 1.
  REQUANT_LAZY void learn(float progress) {
    for (learned_range& range : ranges_) {
      range.learn(range_rate_ * cosine_decay(progress));
    }
    for (learned_layer& layer : layers_) {
      layer.learn(progress);
    }
    present(false);
  }

  /// Puts every weight on its grid, and gives the recipe of the integer model that the network then stands for.
  REQUANT_LAZY recipe settled(recipe choices) {
    present(true);
    for (const learned_range& range : ranges_) {
      range.write_to(choices);
    }
    for (const learned_layer& layer : layers_) {
      layer.write_to(choices);
    }
    return choices;
  }

 private:
  struct syllabus {
    std::vector<const layer_site*> layers;
    std::vector<const activation_grid*> grids;
    std::vector<value_id> values;
  };

  REQUANT_LAZY student(const simulated_model& simulated, const graph& part, const refinement_job& job,
                       const learning_rules& rules, const syllabus& chosen)
      : network_(part, chosen.values, job.calibrated.operators()), range_rate_(rules.activation_step_rate) {
    network_.drops().random.seed(job.seed);
    for (const layer_site* site : chosen.layers) {
      layers_.emplace_back(*site, simulated, job.calibrated.fused(), job.choices, rules, network_);
    }
    for (const activation_grid* grid : chosen.grids) {
      ranges_.emplace_back(*grid, job.choices, network_[grid->map]);
    }
  }

  /// For each value, how many nodes read it.
  REQUANT_LAZY static std::vector<std::size_t> count_readers(const graph& model) {
    std::vector<std::size_t> readers(model.values.size());
    for (const node& current : model.nodes) {
      for (const value_id id : current.inputs) {
        if (id != no_value) ++readers[id];
      }
    }
    return readers;
  }

  /// For each value, whether it leads to an operator that has no gradient.
  REQUANT_LAZY static std::vector<bool> leads_to_obstacle(const graph& model, const registry& operators) {
    std::vector<bool> is_blocked(model.values.size());
    for (const node& current : std::views::reverse(model.nodes)) {
      const auto is_marked = [&](value_id id) {
        return id != no_value && is_blocked[id] && is_floating(model.values[id].type);
      };
      if (!stops_gradient(current, model, operators) && std::ranges::none_of(current.outputs, is_marked)) continue;
      for (const value_id id : current.inputs) {
        if (id != no_value) is_blocked[id] = true;
      }
    }
    return is_blocked;
  }

  REQUANT_LAZY static syllabus choose(const simulated_model& simulated, const graph& part, const refinement_job& job,
                                      const learning_rules& rules) {
    const std::vector<std::size_t> readers = count_readers(part);
    const std::vector<std::size_t> all_readers = count_readers(simulated.model);
    const std::vector<bool> is_blocked = leads_to_obstacle(part, job.calibrated.operators());
    syllabus chosen;
    for (const layer_site& site : simulated.layers) {
      if (readers[site.weights] == 0 || !job.covers(*site.source)) continue;
      chosen.layers.push_back(&site);
      chosen.values.insert(chosen.values.end(), {site.weights, site.bias});
    }
    for (const activation_grid& grid : simulated.grids) {
      const bool is_own = readers[grid.map] > 0 && readers[grid.map] == all_readers[grid.map];
      if (rules.activation_step_rate == 0 || !is_own || is_blocked[grid.map]) continue;
      if (!job.covers(*grid.origin) || !learned_range::can_learn(grid, job.choices)) continue;
      chosen.grids.push_back(&grid);
      chosen.values.push_back(grid.map);
    }
    return chosen;
  }

  REQUANT_LAZY void present(bool is_final) {
    for (learned_layer& layer : layers_) {
      layer.present(is_final);
    }
  }

  tape network_;
  float range_rate_;
  std::vector<learned_layer> layers_;
  std::vector<learned_range> ranges_;
};

REQUANT_LAZY void refuse_streams(const calibration& calibrated) {
  require(!is_streaming(calibrated.fused(), calibrated.operators()),
          "a streaming model cannot be trained, since its samples cannot be shuffled");
}

/// The sum of the squared differences between the real outputs of the last run and `targets`, where those are finite.
/// The outputs' gradients get that of `weight` times the sum.
REQUANT_LAZY double add_squared_error(tape& network, std::span<const tensor> targets, float weight) {
  double total = 0;
  std::vector<float> errors;
  for (std::size_t index = 0; index < targets.size(); ++index) {
    variable& output = network.output(index);
    if (!output.has_gradient()) continue;
    errors = to_vector<float>(targets[index]);
    add_scaled(errors, output.numbers().data(), -1);
    keep_between(errors, errors.data(), -std::numeric_limits<float>::max(), std::numeric_limits<float>::max());
    total += dot(errors, errors.data());
    add_scaled(output.gradient, errors.data(), -2 * weight);
  }
  return total;
}

}  // namespace requant::detail::train
