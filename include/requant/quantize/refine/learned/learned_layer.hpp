// The weights, their steps and the bias of one layer, as they are learned.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/quantize/recipe.hpp>
#include <requant/quantize/refine/learned/simulated_model.hpp>
#include <requant/quantize/refine/learned/weight_rounding.hpp>
#include <requant/quantize/refine/tuned_layers.hpp>
#include <requant/train/tape.hpp>

namespace requant::detail::train {

/// How far Adam may move each kind of parameter in a step. What has a rate of 0 stays as it is.
struct learning_rules {
  float weight_rate = 0;                   ///< a share of the channel's range; with `soft`, the change of AdaRound's v
  float bias_rate = 0;                     ///< a share of an eighth of the output's range
  float weight_step_rate = 0;              ///< a share of the step
  float activation_step_rate = 0;          ///< the same
  std::optional<rounding_penalty> soft{};  ///< if set, each weight only learns whether to round up or down
};

class learned_layer {
 public:
  /// Starts from what `choices` holds for the layer, or else from its parameters in `fused`.
  REQUANT_LAZY learned_layer(const layer_site& site, const simulated_model& simulated, const graph& fused,
                             const recipe& choices, const learning_rules& rules, tape& network)
      : name_(site.source->name),
        rules_(rules),
        weights_(network[site.weights]),
        bias_(network[site.bias]),
        input_map_(network[simulated.grids[site.input_grid].map]),
        input_step_(simulated.grids[site.input_grid].start.per_tensor().scale),
        grid_(*simulated.model.values[site.weights].quantized),
        log_steps_(grid_.maps.size()),
        bias_changes_(bias_.gradient.size()),
        bias_unit_(width_of(simulated.grids[site.output_grid].start) / 8) {
    const tuned_layer own = own_parameters(*site.source, fused);
    const tuned_layer start = setting_or(choices.tuned_layers, name_, own);
    start_bias_ = start.bias;
    for_each_run(grid_, weights_.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
      runs_.push_back({first, count, static_cast<std::size_t>(&map - grid_.maps.data()), levels::of(map, grid_.codes)});
    });

    // The steps of blocks, of bounded weights and of powers of two are tied to more than the error.
    const bool has_free_steps = grid_.block_size == 0 && has_free_scales(*site.source, choices);
    if (!has_free_steps) rules_.weight_step_rate = 0;
    if (has_free_steps && !start.grid) narrow_steps(start.weights->values<float>());

    if (rules.soft) {
      rounding_ = std::make_unique<soft_rounding>(nudged(*start.weights, *own.weights), runs_, *rules.soft);
    } else {
      rounding_ = std::make_unique<straight_through_rounding>(start.weights->values<float>(), runs_);
    }
  }

  /// Hands the forward pass its weights, and the bias in whole steps of the integer sum.
  REQUANT_LAZY void present(bool is_final) {
    for (const weight_run& run : runs_) {
      rounding_->round(run, is_final, weights_.numbers().subspan(run.first, run.count));
    }
    const float input_step = input_map_.contents ? input_map_.numbers()[0] : input_step_;
    const std::span<float> bias = bias_.numbers();
    for (std::size_t channel = 0; channel < bias.size(); ++channel) {
      const double sum_step = double{input_step} * unit_of(channel);
      bias[channel] = static_cast<float>(sum_step * std::nearbyint(bias_of(channel) / sum_step));
    }
    ++weights_.revision;
  }

  REQUANT_LAZY void learn(float progress) {
    std::vector<float> of_log_steps(log_steps_.size());
    for (const weight_run& run : runs_) {
      of_log_steps[run.map] +=
          run.grid.step * rounding_->pass_back(run, weights_.numbers().subspan(run.first, run.count),
                                               std::span(weights_.gradient).subspan(run.first, run.count));
    }
    const float pace = pace_of(grid_.codes);
    rounding_->learn(weights_.gradient, rules_.weight_rate * (rules_.soft ? 1 : pace), progress);
    step_optimiser_.step(log_steps_, of_log_steps, rules_.weight_step_rate * pace * cosine_decay(progress));
    bias_optimiser_.step(bias_changes_, bias_.gradient, rules_.bias_rate * pace * cosine_decay(progress));
    for (weight_run& run : runs_) {
      run.grid.step = step_of(run.map);
    }
    std::ranges::fill(weights_.gradient, 0.0F);
    std::ranges::fill(bias_.gradient, 0.0F);
  }

  /// After `present(true)`.
  REQUANT_LAZY void write_to(recipe& choices) const {
    tuned_layer tuned{share(*weights_.contents), {}, grid_};
    for (std::size_t channel = 0; channel < start_bias_.size(); ++channel) {
      tuned.bias.push_back(bias_of(channel));
    }
    for (std::size_t map = 0; map < grid_.maps.size(); ++map) {
      tuned.grid->maps[map].scale = step_of(map);
    }
    choices.tuned_layers[name_] = std::move(tuned);
  }

 private:
  REQUANT_LAZY static float width_of(const quantization& quantized) {
    return quantized.per_tensor().scale * static_cast<float>(quantized.codes.max - quantized.codes.min);
  }

  /// A weight that lies on a level already gets to choose between that and the next one towards the float weight.
  REQUANT_LAZY static std::vector<float> nudged(const tensor& weights, const tensor& towards) {
    std::vector<float> moved(weights.size());
    std::ranges::transform(weights.values<float>(), towards.values<float>(), moved.begin(),
                           [](float from, float to) { return std::lerp(from, to, 0x1p-10F); });
    return moved;
  }

  float step_of(std::size_t map) const { return grid_.maps[map].scale * std::exp(log_steps_[map]); }
  float bias_of(std::size_t channel) const { return start_bias_[channel] + bias_unit_ * bias_changes_[channel]; }

  /// What one step of a channel's sum is worth for each step of the input.
  REQUANT_LAZY float unit_of(std::size_t channel) const {
    if (grid_.block_size == 0) return step_of(grid_.is_per_tensor() ? 0 : channel);
    const std::size_t blocks = grid_.maps.size() / start_bias_.size();
    const auto row = std::span(grid_.maps).subspan(channel * blocks, blocks);
    return std::ranges::max(row, {}, &affine::scale).scale / block_scale_steps;
  }

  /// Starts each step where rounding to the nearest level has the least squared error, from its own size down to half.
  REQUANT_LAZY void narrow_steps(std::span<const float> weights) {
    std::vector<float> errors;
    for (weight_run& run : runs_) {
      errors.resize(run.count);
      float least = std::numeric_limits<float>::infinity();
      levels tried = run.grid;
      for (int percent = 100; percent >= 50; percent -= 2) {
        tried.step = grid_.maps[run.map].scale * (static_cast<float>(percent) / 100);
        round_onto(tried, &weights[run.first], errors);
        add_scaled(errors, &weights[run.first], -1);
        if (const float error = dot(errors, errors.data()); error < least) {
          least = error;
          run.grid = tried;
        }
      }
      grid_.maps[run.map].scale = run.grid.step;
    }
  }

  std::string name_;
  learning_rules rules_;
  variable& weights_;
  variable& bias_;
  const variable& input_map_;  ///< has no contents if the input is rounded outside the tape
  float input_step_;
  quantization grid_;  ///< where the steps start
  std::vector<weight_run> runs_;
  std::unique_ptr<weight_rounding> rounding_;
  std::vector<float> log_steps_;
  std::vector<float> bias_changes_;
  float bias_unit_;
  std::vector<float> start_bias_;
  adam step_optimiser_;
  adam bias_optimiser_;
};

}  // namespace requant::detail::train
