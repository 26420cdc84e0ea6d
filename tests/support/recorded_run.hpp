// A model that is stored together with one sample and the results that it must give.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>

namespace requant::test {

/// In the stored graph, the model's own outputs are followed by constants: first the results, then the inputs.
struct recorded_run {
  graph model;
  std::vector<tensor> inputs;
  std::vector<tensor> expected;

  explicit recorded_run(graph stored) : model(std::move(stored)) {
    const std::size_t outputs = (model.outputs.size() - model.inputs.size()) / 2;
    for (const value& held : model.values) {
      if (!held.constant || !held.name.starts_with("test")) continue;
      (expected.size() < outputs ? expected : inputs).push_back(*held.constant);
    }
    model.outputs.resize(outputs);
    detail::sort_nodes(model);
  }

  static graph stored(graph model, std::span<const tensor> inputs, std::span<const tensor> results) {
    for (const std::span<const tensor> side : {results, inputs}) {
      for (const tensor& contents : side) {
        model.outputs.push_back(model.add_constant(detail::text("test", model.outputs.size()), contents));
      }
    }
    return model;
  }
};

}  // namespace requant::test
