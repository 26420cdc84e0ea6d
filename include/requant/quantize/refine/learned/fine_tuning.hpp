// Training a whole simulated model, and keeping the epoch whose integer model does best on samples held aside.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/quantize/finetune_options.hpp>
#include <requant/quantize/refine/learned/student.hpp>
#include <requant/quantize/refine/samples.hpp>
#include <requant/train/class_labels.hpp>

namespace requant::detail::train {

class fine_tuning {
 public:
  REQUANT_LAZY fine_tuning(refinement_job& job, const finetune_options& options)
      : job_(job),
        options_(options),
        random_(job.seed),
        teacher_(job.calibrated.runner_of(job.calibrated.reference())) {
    refuse_streams(job.calibrated);
    const std::size_t count = job.data.size();
    require(count >= 2, job.data.name(), ": one sample is too few, since some are held aside");
    held_aside_ = spread_choice(std::clamp<std::size_t>(count / 8, 1, most_held_aside), count, random_);
    for (std::size_t index = 0; index < count; ++index) {
      if (!std::ranges::binary_search(held_aside_, index)) trained_on_.push_back(index);
    }
    const example first = example_of(0);
    require(std::ranges::any_of(first.targets, [](const tensor& output) { return is_floating(output.type()); }),
            "the model has no floating-point output to learn from");
    shards_ = std::min(ceil_div(trained_on_.size() * first.bytes(), most_bytes), trained_on_.size());
    if (options.labels != nullptr) {
      labels_.emplace(*options.labels, job.data, job.calibrated.fused(), job.calibrated.operators());
      labels_->fit_to(first.targets.at(0));
    }
  }

  REQUANT_LAZY void run() {
    const graph integer = job_.calibrated.convert(job_.choices);
    const simulated_model simulated = simulator::of(job_, integer);
    student learner(simulated, simulated.model, job_, rules());
    require(learner.has_layers(), "the model has no convolution or fully-connected layer to train");
    learner.start();

    const recipe start = job_.choices;
    const score before = judge(integer);
    score best = before;
    std::size_t best_epoch = 0;
    for (std::size_t epoch = 1; epoch <= options_.epochs; ++epoch) {
      for (const std::size_t shard : random_order(shards_, random_)) {
        teach(learner, examples_of(shard));
      }
      recipe learned = learner.settled(start);
      const score reached = judge(job_.calibrated.convert(learned));
      if (!(reached.loss < best.loss) || reached.top1 < before.top1) continue;
      best = reached;
      best_epoch = epoch;
      job_.choices = std::move(learned);
    }
    const std::string samples = text(" on the ", held_aside_.size(), " samples held aside");
    job_.notes.push_back(best_epoch == 0
                             ? text("no epoch did better", samples, ", so the model is not fine-tuned")
                             : text("epoch ", best_epoch, " took ", describe_change(before, best), samples));
  }

 private:
  static constexpr std::size_t most_held_aside = 1000;
  static constexpr std::size_t most_bytes = std::size_t{256} << 20;  // of the examples that are in memory at once

  struct example {
    std::size_t index;
    std::vector<tensor> inputs;
    std::vector<tensor> targets{};  ///< the float model's outputs

    REQUANT_LAZY std::size_t bytes() const { return sizeof(example) + bytes_in(inputs) + bytes_in(targets); }
  };

  struct score {
    double loss = 0;
    double top1 = 0;  ///< 0 without labels
    double sqnr_db = 0;
  };

  REQUANT_LAZY learning_rules rules() const {
    const auto rate = static_cast<float>(options_.learning_rate);
    return {.weight_rate = rate, .bias_rate = rate, .weight_step_rate = 2 * rate, .activation_step_rate = 30 * rate};
  }

  REQUANT_LAZY example example_of(std::size_t index) {
    example made{index, job_.data.sample(index)};
    made.targets = teacher_.run(made.inputs);
    return made;
  }

  /// A shard is spread over all the data, which may be sorted by class, and is read in rising order.
  REQUANT_LAZY std::span<const example> examples_of(std::size_t shard) {
    if (shards_ == 1 && !examples_.empty()) return examples_;
    examples_.clear();
    for (std::size_t position = shard; position < trained_on_.size(); position += shards_) {
      examples_.push_back(example_of(trained_on_[position]));
    }
    return examples_;
  }

  REQUANT_LAZY void teach(student& learner, std::span<const example> examples) {
    tape& network = learner.network();
    const std::size_t total = options_.epochs * trained_on_.size();
    const std::size_t batch_size = std::min(options_.batch_size, trained_on_.size());
    for (const std::size_t position : random_order(examples.size(), random_)) {
      const example& shown = examples[position];
      network.forward(shown.inputs);
      if (labels_) {
        labels_->judge(shown.index, network.output(0).numbers(), network.output(0).gradient);
      } else {
        add_squared_error(network, shown.targets, 1);
      }
      network.backward();
      if (++shown_ % batch_size == 0) learner.learn(static_cast<float>(shown_) / static_cast<float>(total));
      job_.calibrated.report("training", shown_, total);
    }
  }

  REQUANT_LAZY score judge(const graph& integer) {
    runner candidate = job_.calibrated.runner_of(integer);
    noise_meter meter;
    score found;
    for (const std::size_t index : held_aside_) {
      const example judged = example_of(index);
      const std::vector<tensor> outputs = candidate.run(judged.inputs);
      meter.add(judged.targets, outputs);
      if (!labels_) continue;
      const class_labels::outcome outcome = labels_->judge(index, to_vector<float>(outputs[0]));
      found.loss += outcome.loss;
      found.top1 += outcome.hits;
    }
    found.top1 *= 100 / static_cast<double>(held_aside_.size());
    found.sqnr_db = meter.sqnr_db();
    if (!labels_) found.loss = meter.ratio();
    return found;
  }

  REQUANT_LAZY std::string describe_change(const score& before, const score& after) const {
    return labels_ ? text("top-1 from ", tenths(before.top1), " to ", tenths(after.top1), " %")
                   : text("the output from ", tenths(before.sqnr_db), " to ", tenths(after.sqnr_db), " dB");
  }

  refinement_job& job_;
  const finetune_options& options_;
  std::mt19937_64 random_;
  runner teacher_;
  std::optional<class_labels> labels_;
  std::vector<std::size_t> held_aside_;
  std::vector<std::size_t> trained_on_;
  std::size_t shards_ = 1;
  std::vector<example> examples_;
  std::size_t shown_ = 0;
};

}  // namespace requant::detail::train
