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

  /// Some nodes as a graph of their own, with only the values that they touch.
  struct stretch {
    graph part;
    std::vector<value_id> origins{};  ///< what each of its values is in the model
  };

  /// It takes held values, and gives all that later nodes will read.
  REQUANT_LAZY stretch take_stretch(const std::vector<std::size_t>& positions) {
    stretch taken{{.arithmetic = model_.arithmetic}};
    std::map<value_id, value_id> own_ids;
    const auto adopt = [&](value_id& id) {
      if (id == no_value) return;
      const auto [place, is_new] = own_ids.try_emplace(id, static_cast<value_id>(taken.origins.size()));
      if (is_new) add_value(id, taken);
      id = place->second;
    };
    for (const std::size_t position : positions) {
      node& copy = taken.part.nodes.emplace_back(model_.nodes[position]);
      for (const value_id id : copy.inputs) {
        if (id < reads_left_.size()) --reads_left_[id];
      }
      std::ranges::for_each(copy.inputs, adopt);
      std::ranges::for_each(copy.outputs, adopt);
    }
    for (const node& copy : taken.part.nodes) {
      std::ranges::copy_if(copy.outputs, std::back_inserter(taken.part.outputs),
                           [&](value_id id) { return id != no_value && reads_left_[taken.origins[id]] > 0; });
    }
    return taken;
  }

  REQUANT_LAZY void add_value(value_id id, stretch& taken) const {
    value& added = taken.part.values.emplace_back(model_.values[id]);
    if (const auto found = held_.front().find(id); found != held_.front().end()) {
      taken.part.inputs.push_back(static_cast<value_id>(taken.origins.size()));
      added.type = found->second.type();
      added.extents.reset();
    }
    taken.origins.push_back(id);
  }

  REQUANT_LAZY void run(const stretch& taken) {
    runner engine = calibrated_.runner_of(taken.part);
    for (std::map<value_id, tensor>& values : held_) {
      std::vector<tensor> inputs;
      for (const value_id own_id : taken.part.inputs) {
        const value_id id = taken.origins[own_id];
        inputs.push_back(reads_left_[id] > 0 ? values.at(id) : std::move(values.extract(id).mapped()));
      }
      std::vector<tensor> outputs = engine.run(inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        values[taken.origins[taken.part.outputs[i]]] = std::move(outputs[i]);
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
