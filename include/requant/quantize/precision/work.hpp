// How much work a run of the float model is, in multiply-adds. It bounds the effort of every search.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/quantize/calibrate/calibration.hpp>

namespace requant::detail {

/// What loading, rescaling and storing one element is worth.
inline constexpr double work_per_element = 32;

/// The mean size of a computed value; 0 if calibration never saw it.
REQUANT_LAZY double elements_of(const value& subject, const model_statistics& statistics) {
  const auto found = statistics.find(subject.name);
  return found == statistics.end()
             ? 0
             : static_cast<double>(found->second.elements) / static_cast<double>(found->second.samples);
}

/// How many of its elements a run computes: in a loop's body, those of all trips.
REQUANT_LAZY double elements_in_run(const value& subject, const calibration& calibrated) {
  const auto found = calibrated.statistics().find(subject.name);
  if (found == calibrated.statistics().end()) return 0;
  return static_cast<double>(found->second.elements) / static_cast<double>(calibrated.samples());
}

/// How many products go into each element of a node's output.
REQUANT_LAZY double taps_of(const node& subject, const graph& model, const registry& operators) {
  if (!subject.has_input(0) || !subject.has_input(1) || only_moves_data(subject, operators)) return 0;
  const shape input = model.values[subject.inputs[0]].extents.value_or(shape{});
  const bool has_depth = !input.empty() && input.back() > 0;
  if (subject.is<ops::matmul>()) {
    constexpr double usual_length = 64;
    return has_depth ? static_cast<double>(input.back()) : usual_length;
  }
  const tensor* weights = model.values[subject.inputs[1]].constant.get();
  const bool is_recurrent = operators.has(subject, trait::recurrent);
  if (weights == nullptr || weights->rank() < 2 || weights->size() == 0) return 0;
  if (!operators.has(subject, trait::weighted) && !is_recurrent) return 0;
  if (is_recurrent) return 8 * static_cast<double>(weights->extents().back());
  if (operators.at(subject).terms != nullptr && has_depth)
    return operators.terms(subject, std::array{input, weights->extents()});
  return static_cast<double>(weights->size()) / static_cast<double>(weights->extents()[0]);
}

/// The elements that a node reads or writes in a run, whichever are more, and its multiply-adds.
struct node_work {
  double elements = 0;
  double products = 0;

  REQUANT_LAZY static node_work of(const node& subject, const graph& part, const calibration& calibrated) {
    if (!subject.has_output(0) || calibrated.operators().has(subject, trait::reshapes)) return {};
    const double written = elements_in_run(part.values[subject.outputs[0]], calibrated);
    const double products = written * taps_of(subject, part, calibrated.operators());
    const bool reads_all = products == 0 && subject.has_input(0) && subject.bodies.empty() &&
                           !only_moves_data(subject, calibrated.operators()) &&
                           !calibrated.operators().has(subject, trait::reads_shape);
    return {std::max(written, reads_all ? elements_in_run(part.values[subject.inputs[0]], calibrated) : 0), products};
  }

  double total() const noexcept { return elements * work_per_element + products; }
};

/// Calls `action(graph)` on a model and on the bodies of its branches and loops.
template <class Graph, class Action>
void for_each_part(Graph& model, const Action& action) {
  action(model);
  for (auto& current : model.nodes) {
    if (current.template is<ops::table>()) continue;
    for (auto& body : current.bodies) {
      for_each_part(body, action);
    }
  }
}

/// At least 1.
REQUANT_LAZY double work_of(const calibration& calibrated) {
  double work = 1;
  for_each_part(calibrated.fused(), [&](const graph& part) {
    for (const node& current : part.nodes) {
      constexpr double per_function = 64;  // a float Table runs each node of its body, some of them in libm
      const node_work own = node_work::of(current, part, calibrated);
      const std::size_t functions = current.is<ops::table>() ? current.bodies.at(0).nodes.size() : 0;
      work += own.total() + own.elements * per_function * static_cast<double>(functions);
    }
  });
  return work;
}

/// What it takes to go through the model's nodes once, however small they are.
REQUANT_LAZY double traversal_work_of(const calibration& calibrated) {
  constexpr double per_node = 2e6;
  double work = 0;
  for_each_part(calibrated.fused(),
                [&](const graph& part) { work += per_node * static_cast<double>(part.nodes.size()); });
  return work;
}

/// What it takes to convert the model, or to plan it, before anything runs.
REQUANT_LAZY double preparation_work_of(const calibration& calibrated) {
  constexpr double per_weight = 200;
  double work = traversal_work_of(calibrated);
  for_each_part(calibrated.fused(), [&](const graph& part) {
    for (const value& held : part.values) {
      if (held.constant) work += per_weight * static_cast<double>(held.constant->size());
    }
  });
  return work;
}

}  // namespace requant::detail
