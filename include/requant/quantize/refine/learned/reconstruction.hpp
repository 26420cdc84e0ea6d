// The loop that AdaRound, AdaQuant, BRECQ and QDrop share: each block in turn learns to give the float model's outputs
// from what the integer model before it really hands over.
#pragma once

#include <algorithm>
#include <cstddef>
#include <random>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/quantize/refine/learned/student.hpp>
#include <requant/quantize/refine/samples.hpp>
#include <requant/train/blocks.hpp>

namespace requant::detail::train {

struct reconstruction_method {
  std::string_view name;
  bool spans_blocks = false;    ///< else it takes a layer at a time
  bool drops_rounding = false;  ///< whether a random half of all activations stay float while it learns
  std::size_t samples = 0;      ///< at most
  std::size_t epochs = 0;       ///< 0 for `default_steps` steps
  std::size_t batch_size = 1;
  learning_rules rules{};
};

class reconstruction {
 public:
  static constexpr std::size_t default_steps = 300;

  REQUANT_LAZY reconstruction(refinement_job& job, const reconstruction_method& method)
      : job_(job), method_(method), fused_(job.calibrated.fused()), random_(job.seed) {}

  REQUANT_LAZY void run() {
    refuse_streams(job_.calibrated);
    const block_finder finder(fused_, job_.calibrated.operators());
    std::vector<block> blocks = method_.spans_blocks ? finder.blocks() : finder.layers();
    std::erase_if(blocks, [&](const block& part) {
      const auto is_covered = [&](const node& current) {
        return is_layer(current, fused_, job_.calibrated.operators()) && job_.covers(current);
      };
      return std::ranges::none_of(cut_out(fused_, part).nodes, is_covered);
    });
    std::size_t improved = 0;
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      improved += reconstruct(blocks[index]) ? 1 : 0;
      job_.calibrated.report(method_.name, index + 1, blocks.size());
    }
    job_.notes.push_back(text(method_.name, " improved ", improved, " of ", blocks.size(),
                              method_.spans_blocks ? " blocks" : " layers"));
  }

 private:
  static constexpr std::size_t most_bytes = std::size_t{512} << 20;  // of the examples of one block
  static constexpr std::size_t most_judged = 64;

  struct example {
    std::vector<tensor> inputs;          ///< from the integer model
    std::vector<tensor> float_inputs{};  ///< from the float model, if rounding is dropped
    std::vector<tensor> targets{};

    REQUANT_LAZY std::size_t bytes() const {
      return sizeof(example) + bytes_in(inputs) + bytes_in(float_inputs) + bytes_in(targets);
    }
  };

  /// Keeps what the block has learned only if that lowers its error.
  REQUANT_LAZY bool reconstruct(const block& part) {
    const graph integer = job_.calibrated.convert(job_.choices);
    const simulated_model simulated = simulator::of(job_, integer);
    student learner(simulated, cut_out(simulated.model, part), job_, method_.rules);
    if (!learner.has_layers()) return false;
    const std::vector<example> examples = gather(part, integer, simulated.twins);
    const double before = mean_error(learner.network(), examples);
    if (!(before > 0)) return false;
    teach(learner, examples, before);
    recipe learned = learner.settled(job_.choices);
    if (!(mean_error(learner.network(), examples) < before)) return false;
    job_.choices = std::move(learned);
    return true;
  }

  REQUANT_LAZY runner runner_up_to(const graph& model, std::vector<value_id> outputs) const {
    return job_.calibrated.runner_of(cut_out(model, {model.inputs, std::move(outputs)}));
  }

  REQUANT_LAZY std::vector<example> gather(const block& part, const graph& integer, std::span<const value_id> twins) {
    std::vector<value_id> wanted = part.inputs;
    wanted.insert(wanted.end(), part.outputs.begin(), part.outputs.end());
    std::vector<std::size_t> rounded;  // which inputs are codes in the integer model
    std::vector<value_id> codes;
    for (std::size_t i = 0; i < part.inputs.size(); ++i) {
      const value_id twin = twins[part.inputs[i]];
      if (twin == no_value || !integer.values[twin].quantized) continue;
      rounded.push_back(i);
      codes.push_back(twin);
    }
    runner in_float = runner_up_to(fused_, wanted);
    runner in_integers = runner_up_to(integer, codes);

    const auto example_of = [&](std::size_t index) {
      const std::vector<tensor> sample = job_.data.sample(index);
      example made{.inputs = in_float.run(sample)};
      made.targets.assign(made.inputs.begin() + std::ssize(part.inputs), made.inputs.end());
      made.inputs.resize(part.inputs.size());
      if (method_.drops_rounding) made.float_inputs = made.inputs;
      const std::vector<tensor> handed_over = in_integers.run(sample);
      for (std::size_t i = 0; i < codes.size(); ++i) {
        made.inputs[rounded[i]] = dequantize_tensor(handed_over[i], *integer.values[codes[i]].quantized);
      }
      return made;
    };
    const std::size_t affordable = most_bytes / example_of(0).bytes() + 1;
    std::vector<example> examples;
    std::size_t bytes = 0;
    for (const std::size_t index : spread_choice(std::min(method_.samples, affordable), job_.data.size(), random_)) {
      bytes += examples.emplace_back(example_of(index)).bytes();
      if (bytes > most_bytes) break;
    }
    return examples;
  }

  REQUANT_LAZY static double mean_error(tape& network, std::span<const example> examples) {
    const std::size_t count = std::min(examples.size(), most_judged);
    double total = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const example& judged = examples[i * examples.size() / count];
      network.forward(judged.inputs);
      total += add_squared_error(network, judged.targets, 0);
    }
    return total / static_cast<double>(count);
  }

  /// A batch is full early if its outputs are large, unless the epochs are stated.
  REQUANT_LAZY std::size_t batch_size_for(std::span<const example> examples) const {
    constexpr std::size_t enough_bytes = std::size_t{512} << 10;
    const std::size_t stated = std::min(method_.batch_size, examples.size());
    return method_.epochs > 0 ? stated
                              : std::min(stated, ceil_div(enough_bytes, bytes_in(examples.front().targets) + 1));
  }

  /// The loss is the squared error over `first_error`, so that the rounding penalty weighs the same in every block.
  REQUANT_LAZY void teach(student& learner, std::span<const example> examples, double first_error) {
    const std::size_t batch_size = batch_size_for(examples);
    const std::size_t steps =
        method_.epochs > 0 ? ceil_div(method_.epochs * examples.size(), batch_size) : default_steps;
    const auto weight = static_cast<float>(1 / (first_error * static_cast<double>(batch_size)));
    tape& network = learner.network();
    network.drops().is_on = method_.drops_rounding;
    learner.start();
    std::vector<std::size_t> order;
    for (std::size_t taken = 0; taken < steps; ++taken) {
      for (std::size_t i = 0; i < batch_size; ++i, order.pop_back()) {
        if (order.empty()) order = random_order(examples.size(), random_);
        const example& shown = examples[order.back()];
        method_.drops_rounding ? network.forward(half_rounded(shown, network.drops())) : network.forward(shown.inputs);
        add_squared_error(network, shown.targets, weight);
        network.backward();
      }
      learner.learn(static_cast<float>(taken) / static_cast<float>(steps));
    }
    network.drops().is_on = false;
  }

  REQUANT_LAZY static std::vector<tensor> half_rounded(const example& shown, dropping& drops) {
    std::vector<tensor> mixed = shown.inputs;
    std::vector<float> mask;
    for (std::size_t i = 0; i < mixed.size(); ++i) {
      const tensor& exact = shown.float_inputs[i];
      if (exact.type() != dtype::float32 || exact.extents() != mixed[i].extents()) continue;
      drops.mix(mixed[i].values<float>(), exact.values<float>().data(), mask);
    }
    return mixed;
  }

  refinement_job& job_;
  const reconstruction_method& method_;
  const graph& fused_;
  std::mt19937_64 random_;
};

}  // namespace requant::detail::train
