// Visiting the convolutions and matrix products in order, each with what it reads in the float model and in the integer
// model. The integer model takes on each layer's new parameters at once, so later layers see the error that is left.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/weighted_layers.hpp>
#include <requant/quantize/convert/range_owner.hpp>
#include <requant/quantize/precision/work.hpp>
#include <requant/quantize/refine/graph_walk.hpp>
#include <requant/quantize/refine/matrices.hpp>
#include <requant/quantize/refine/patch_reader.hpp>
#include <requant/quantize/refine/samples.hpp>
#include <requant/quantize/refine/tuned_layers.hpp>

namespace requant::detail {

/// What a layer multiplies: a column for each of some output positions, and in it one group's inputs after another's,
/// each in the order of the weights.
struct layer_patches {
  matrix exact{};    ///< in the float model
  matrix rounded{};  ///< in the integer model
  matrix_index groups = 1;

  matrix_index depth() const noexcept { return exact.rows / groups; }
  matrix_view exact_of(matrix_index group) const { return exact.view().row_range(group * depth(), depth()); }
  matrix_view rounded_of(matrix_index group) const { return rounded.view().row_range(group * depth(), depth()); }

  /// What the layer with these weights, a column for each output, makes of `patches`; without its bias.
  REQUANT_LAZY matrix response(matrix_view weights, matrix_view patches) const {
    const matrix_index outputs = weights.cols / groups;
    matrix result{weights.cols, patches.cols};
    for (matrix_index group = 0; group < groups; ++group) {
      const matrix own = transpose(weights.col_range(group * outputs, outputs));
      result.place(group * outputs, 0, product(own, patches.row_range(group * depth(), depth())));
    }
    return result;
  }
};

struct swept_layer {
  const node* source = nullptr;  ///< in the float model
  shared_tensor weights;         ///< the float model's
  std::vector<float> bias;       ///< the float model's
  const value* codes = nullptr;  ///< the integer model's weights
  quantization input;
  quantization output;
  std::string input_owner;   ///< see `range_owners`
  float bias_allowance = 0;  ///< what conversion adds to the bias, to make up for an arithmetic that truncates

  /// The scales that the integer model gets if it is asked for `grid`.
  REQUANT_LAZY quantization settled(quantization grid) const {
    return fit_layer(std::move(grid), bias, input, output).weights;
  }
};

/// The scales that conversion would ask for, were these the layer's weights.
REQUANT_LAZY quantization first_grid(const swept_layer& layer, const tensor& weights, const recipe& choices) {
  quantization grid = choices.fit_weights_of(layer.source->name, weights);
  bound_lanes(grid, weights, layer.input.codes.bits() <= 8 ? choices.bounded_group : 0);
  return grid;
}

/// Gets layers that read the same patches. What it puts into the recipe's `tuned_layers` takes effect at once.
using layer_visitor = std::function<void(const layer_patches&, std::span<const swept_layer>)>;

class layer_sweep {
 public:
  REQUANT_LAZY explicit layer_sweep(refinement_job& job)
      : job_(job),
        samples_(job.data, affordable_samples(job), job.seed),
        exact_(job.calibrated.reference(), samples_, job.calibrated),
        rounded_(job.calibrated.convert(job.choices), samples_, job.calibrated),
        random_(job.seed) {
    for (node& current : rounded_.model().nodes) {
      integer_nodes_[current.name] = &current;
    }
  }

  /// What each visit may take.
  double layer_work() const noexcept { return layer_work_; }

  /// Whether a visit can afford the covariance of the patches of `layer`, and its factors.
  REQUANT_LAZY bool affords_covariance(const swept_layer& layer) const {
    const auto outputs = static_cast<double>(layer.weights->extents().front());
    const double depth = static_cast<double>(layer.weights->size()) / outputs;
    const double patches = std::max(4 * depth, static_cast<double>(fewest_patches));
    return depth * (depth + outputs) * (patches + 2 * depth) <= 2 * layer_work_;
  }

  /// Visits the layers that the job covers, and tells how many they were.
  REQUANT_LAZY std::size_t run(const layer_visitor& visit) {
    const std::vector<std::vector<swept_layer>> families = find_families();
    layer_work_ = job_.work_limit.value_or(layer_work_) / static_cast<double>(families.size() + 1);
    std::size_t visited = 0;
    for (std::size_t index = 0; index < families.size(); ++index) {
      const layer_patches patches = gather(families[index].front());
      if (!patches.exact.numbers.empty() && is_all_finite(patches.exact)) {
        visit(patches, families[index]);
        std::ranges::for_each(families[index], [&](const swept_layer& layer) { install(layer); });
        visited += families[index].size();
      }
      job_.calibrated.report("refining layers", index + 1, families.size());
    }
    return visited;
  }

 private:
  /// Two runs of each sample should take seconds, and the widest tensors of all samples should fit in a gigabyte:
  /// less for a trial with little work.
  REQUANT_LAZY static std::size_t affordable_samples(const refinement_job& job) {
    constexpr double usual_work = 5e11;
    const double affordable_work = std::min(usual_work, job.work_limit.value_or(4 * usual_work) / 4);
    const double affordable_elements = affordable_work < usual_work / 2 ? 2e7 : 1e8;
    const calibration& calibrated = job.calibrated;
    double widest = 1;
    for (const value& held : calibrated.fused().values) {
      widest = std::max(widest, elements_of(held, calibrated.statistics()));
    }
    return count_within(std::min(affordable_work / work_of(calibrated), affordable_elements / widest), 2, 1024);
  }

  /// The layers in order. Matrix products that read one value, as attention's three do, form one family.
  REQUANT_LAZY std::vector<std::vector<swept_layer>> find_families() {
    const graph_editor links(exact_.model(), job_.calibrated.operators());
    const std::vector<bool> is_planned = known_when_planned(exact_.model(), links.operators());
    const std::vector<std::string> owners = range_owners(rounded_.model());
    const std::deque<value>& integers = rounded_.model().values;
    std::vector<std::vector<swept_layer>> families;
    std::map<value_id, std::size_t> by_input;
    for (const node& current : exact_.model().nodes) {
      if (!weighted_layer::matches(current, links)) continue;
      const bool is_matrix_product = links.constant(current.inputs[1])->rank() == 2;
      if (!is_matrix_product && !current.is<ops::conv, ops::buffer_temp_conv>()) continue;
      if (is_planned[current.inputs[0]] || !job_.covers(current)) continue;
      const node& twin = *integer_nodes_.at(current.name);
      if (!integers[twin.inputs[1]].quantized || !twin.has_input(2)) continue;
      const value_id key =
          current.is<ops::linear>() ? twin.inputs[0] : twin.inputs[1];  // no convolution has a relative
      const auto [place, is_new] = by_input.try_emplace(key, families.size());
      if (is_new) families.emplace_back();
      swept_layer layer{&current,
                        links[current.inputs[1]].constant,
                        weighted_layer(current, links).bias,
                        &integers[twin.inputs[1]],
                        *integers[twin.inputs[0]].quantized,
                        *integers[twin.outputs[0]].quantized,
                        owners[twin.inputs[0]]};
      layer.bias_allowance = allowance_of(layer, integers[twin.inputs[2]]);
      families[place->second].push_back(std::move(layer));
    }
    return families;
  }

  REQUANT_LAZY float allowance_of(const swept_layer& layer, const value& bias_codes) const {
    if (rules_of(job_.choices.arithmetic).rounds != rounding::toward_zero) return 0;
    const auto tuned = job_.choices.tuned_layers.find(layer.source->name);
    const std::vector<float>& asked = tuned == job_.choices.tuned_layers.end() ? layer.bias : tuned->second.bias;
    const tensor given = dequantize_tensor(*bias_codes.constant, *bias_codes.quantized);
    return sum_of_all(subtracted(matrix_of(given), matrix_of(asked, 1)).numbers) / static_cast<float>(asked.size());
  }

  /// Several times as many patches as a group has inputs, and more where they are cheap.
  REQUANT_LAZY std::size_t patches_wanted(const swept_layer& layer, matrix_index depth, matrix_index groups) const {
    constexpr double cheap_work = 3e8;
    constexpr double work_to_gather = 128;
    if (!affords_covariance(layer)) return fewest_patches / 2;
    const auto length = static_cast<double>(depth);
    const double patch_work = static_cast<double>(groups) * length * (length + work_to_gather);
    const double wanted = std::max(cheap_work / patch_work, std::min(16 * length, 4e7 / length));
    return count_within(std::min(wanted, std::max(layer_work_ / 2 / patch_work, 4 * length)), fewest_patches, 16384);
  }

  REQUANT_LAZY layer_patches gather(const swept_layer& layer) {
    const value_id exact_input = layer.source->inputs[0];
    const value_id rounded_input = integer_nodes_.at(layer.source->name)->inputs[0];
    exact_.reach(exact_input);
    if (follows_errors_) rounded_.reach(rounded_input);

    const shape& filter = layer.weights->extents();
    const matrix_index depth = static_cast<matrix_index>(layer.weights->size()) / filter.front();
    layer_patches patches{.groups = layer.source->as<convolution_attributes>().group};
    const std::size_t quota = ceil_div(patches_wanted(layer, depth, patches.groups), samples_.size());
    std::vector<std::vector<std::size_t>> positions(samples_.size());
    const auto reader_of = [&](std::size_t sample) {
      return patch_reader(*layer.source, filter, exact_.extents(exact_input, sample));
    };
    matrix_index count = 0;
    for (std::size_t sample = 0; sample < samples_.size(); ++sample) {
      // Where the data decides a shape, the two models may disagree on it.
      if (follows_errors_ && exact_.extents(exact_input, sample) != rounded_.extents(rounded_input, sample)) continue;
      require(exact_.extents(exact_input, sample).back() == filter.back() * patches.groups, describe(*layer.source),
              ": the weights do not fit the channels of the input");
      positions[sample] = spread_choice(quota, reader_of(sample).positions(), random_);
      count += std::ssize(positions[sample]);
    }
    const auto read_from = [&](const graph_walk& walk, value_id input) {
      matrix all{depth * patches.groups, count};
      matrix_index next = 0;
      for (std::size_t sample = 0; sample < samples_.size(); ++sample) {
        const tensor reals = walk.reals(input, sample);
        const patch_reader reader = reader_of(sample);
        for (const std::size_t position : positions[sample]) {
          reader.read(reals.values<float>(), position, all.col(next++).data());
        }
      }
      return all;
    };
    patches.exact = read_from(exact_, exact_input);
    patches.rounded = follows_errors_ ? read_from(rounded_, rounded_input) : patches.exact;
    return patches;
  }

  REQUANT_LAZY void install(const swept_layer& layer) {
    const auto found = job_.choices.tuned_layers.find(layer.source->name);
    if (found == job_.choices.tuned_layers.end() || !found->second.grid) return;
    graph& model = rounded_.model();
    node& twin = *integer_nodes_.at(layer.source->name);
    std::vector<float> bias = found->second.bias;
    std::ranges::for_each(bias, [&](float& offset) { offset += layer.bias_allowance; });
    layer_parameters fitted = fit_layer(*found->second.grid, bias, layer.input, layer.output);
    twin.inputs[1] =
        model.add_constant(twin.name, quantize_tensor(*found->second.weights, fitted.weights), fitted.weights);
    twin.inputs[2] = model.add_constant(twin.name, std::move(fitted.bias_codes), fitted.bias);
  }

  static constexpr std::size_t fewest_patches = 1024;

  refinement_job& job_;
  double layer_work_ = std::numeric_limits<double>::infinity();
  sample_subset samples_;

  /// What earlier layers do to a few samples is peculiar to those, and a layer that made up for it would harm the
  /// others. So where the work allows only a few, each layer answers for its own weights alone.
  bool follows_errors_ = !job_.work_limit || samples_.size() >= std::min<std::size_t>(job_.data.size(), 16);

  graph_walk exact_;
  graph_walk rounded_;
  std::map<std::string, node*> integer_nodes_;
  std::mt19937_64 random_;
};

}  // namespace requant::detail
