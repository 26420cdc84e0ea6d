// Running a model on all samples a stretch at a time, so that a layer can be changed before anything passes through it.
// Every node runs once for each sample, however many stops there are.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/quantize/calibrate/calibration.hpp>

namespace requant::detail {

class graph_walk {
 public:
  /// `model` may be float or integer.
  REQUANT_LAZY graph_walk(graph model, data_source& samples, const calibration& calibrated)
      : calibrated_(calibrated),
        model_(std::move(model)),
        producers_(find_producers(model_)),
        has_run_(model_.nodes.size()),
        reads_left_(model_.values.size()),
        held_(samples.size()) {
    for (const node& current : model_.nodes) {
      for (const value_id id : current.inputs) {
        if (id != no_value) ++reads_left_[id];
      }
    }
    for (std::size_t index = 0; index < held_.size(); ++index) {
      std::vector<tensor> inputs = samples.sample(index);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        held_[index][model_.inputs.at(i)] = std::move(inputs[i]);
      }
    }
  }

  std::size_t samples() const noexcept { return held_.size(); }

  /// A node that has not run yet may be given new constants.
  graph& model() noexcept { return model_; }

  /// Runs whatever `id` still depends on. The value is then held until the last node that reads it has run.
  REQUANT_LAZY void reach(value_id id) {
    const std::vector<std::size_t> positions = missing_for(id);
    if (!positions.empty()) run(take_stretch(positions));
  }

  /// The shape of a value that has been reached.
  const shape& extents(value_id id, std::size_t sample) const { return held_[sample].at(id).extents(); }

  /// Its elements, as float32.
  REQUANT_LAZY tensor reals(value_id id, std::size_t sample) const {
    const tensor& stored = held_[sample].at(id);
    const std::optional<quantization>& quantized = model_.values[id].quantized;
    return quantized ? dequantize_tensor(stored, *quantized) : converted(stored, dtype::float32);
  }

 private:
  /// The positions, rising, of the nodes that have to run before `id` is known.
  REQUANT_LAZY std::vector<std::size_t> missing_for(value_id id) {
    std::vector<std::size_t> positions;
    for (std::vector<value_id> wanted{id}; !wanted.empty();) {
      const std::size_t position = wanted.back() < producers_.size() ? producers_[wanted.back()] : no_node;
      wanted.pop_back();
      if (position == no_node || has_run_[position]) continue;
      has_run_[position] = true;
      positions.push_back(position);
      std::ranges::copy(model_.nodes[position].inputs, std::back_inserter(wanted));
    }
    std::ranges::sort(positions);
    return positions;
  }

  /// Those nodes as a graph of their own, which takes held values and gives all that later nodes will read.
  REQUANT_LAZY graph take_stretch(const std::vector<std::size_t>& positions) {
    graph stretch{.values = model_.values, .arithmetic = model_.arithmetic};
    for (const std::size_t position : positions) {
      const node& taken = stretch.nodes.emplace_back(model_.nodes[position]);
      for (const value_id id : taken.inputs) {
        if (id >= reads_left_.size()) continue;
        --reads_left_[id];
        const auto found = held_.front().find(id);
        if (found == held_.front().end() || std::ranges::count(stretch.inputs, id) > 0) continue;
        stretch.inputs.push_back(id);
        stretch.values[id].type = found->second.type();
        stretch.values[id].extents.reset();
      }
    }
    for (const node& taken : stretch.nodes) {
      std::ranges::copy_if(taken.outputs, std::back_inserter(stretch.outputs),
                           [&](value_id id) { return id != no_value && reads_left_[id] > 0; });
    }
    return stretch;
  }

  REQUANT_LAZY void run(const graph& stretch) {
    runner engine = calibrated_.runner_of(stretch);
    for (std::map<value_id, tensor>& values : held_) {
      std::vector<tensor> inputs;
      for (const value_id id : stretch.inputs) {
        inputs.push_back(reads_left_[id] > 0 ? values.at(id) : std::move(values.extract(id).mapped()));
      }
      std::vector<tensor> outputs = engine.run(inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        values[stretch.outputs[i]] = std::move(outputs[i]);
      }
    }
  }

  const calibration& calibrated_;
  graph model_;
  std::vector<std::size_t> producers_;
  std::vector<bool> has_run_;
  std::vector<std::size_t> reads_left_;           ///< of each value, by nodes that have not run
  std::vector<std::map<value_id, tensor>> held_;  ///< for each sample
};

}  // namespace requant::detail
