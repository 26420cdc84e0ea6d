// Building small networks of codes by hand, for the tests of what the planner fuses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include <requant/runtime/session.hpp>

#include "support/networks.hpp"
#include "support/nodes.hpp"

namespace requant::test {

class fed_network : public network {
 public:
  explicit fed_network(std::uint64_t seed = 1) : codes_(seed) {}

  /// An input, whose contents in `fed` are random.
  template <quantized_integer Q>
  value_id codes(const shape& extents, float scale, std::int32_t zero_point = 0) {
    return with(given({extents, codes_.codes<Q>(detail::element_count(extents))}), codes_of<Q>(scale, zero_point));
  }

  value_id given(tensor contents) {
    const tensor& kept = fed.emplace_back(std::move(contents));
    return input(kept.extents(), kept.type());
  }

  value_id with(value_id id, const quantization& grid) {
    model.values[id].quantized = grid;
    model.values[id].type = grid.storage();
    return id;
  }

  /// A node that hands on the codes of its first operand.
  value_id moved(std::string op, const std::vector<value_id>& operands, attribute_map attributes = {}) {
    return with(add(std::move(op), operands, std::move(attributes)), *model.values[operands.front()].quantized);
  }

  value_id transposed(value_id x, const shape& order) { return moved("Transpose", {x}, {{"perm", order}}); }
  value_id reshaped(value_id x, const shape& extents) { return moved("Reshape", {x, integers(extents)}); }

  std::vector<tensor> run(const plan_options& options = {}) const { return session(model, options).run(fed); }

  /// The same outputs from a run in which every node's result is one, so that nothing is fused or skipped.
  std::vector<tensor> run_apart() const {
    graph shown = model;
    std::ranges::transform(model.nodes, std::back_inserter(shown.outputs),
                           [](const node& each) { return each.outputs.front(); });
    std::vector<tensor> outputs = session(shown, {.instruction_set = isa::scalar}).run(fed);
    outputs.resize(model.outputs.size());
    return outputs;
  }

  /// What a run executes, as in "Transpose MatMul+Softmax".
  std::string steps() const {
    std::string list;
    for (const layer_time& line : session(model).profile(fed)) {
      list += (list.empty() ? "" : " ") + line.op;
    }
    return list;
  }

  std::vector<tensor> fed;

 private:
  random_source codes_;
};

}  // namespace requant::test
