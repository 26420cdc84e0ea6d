// Building small graphs of floats or of codes, and running one of a target's passes on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/passes/result_change.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/recode.hpp>
#include <requant/targets/lower.hpp>

#include "support/literals.hpp"
#include "support/networks.hpp"
#include "support/nodes.hpp"

namespace requant::test::lowering_tests {

/// An attribute that is one integer.
inline attribute whole(std::int64_t number) { return number; }

inline quantization bytes_of(float scale, std::int32_t zero_point = 0) { return codes_of<qint<8>>(scale, zero_point); }

/// A network whose nodes give codes wherever their first input holds codes.
class coded_network : public network {
 public:
  value_id label(value_id id, const std::optional<quantization>& codes) {
    model.values[id].quantized = codes;
    if (codes) model.values[id].type = codes->storage();
    return id;
  }

  value_id codes(shape extents, const quantization& given = bytes_of(0.02F, -9)) {
    return label(input(std::move(extents)), given);
  }

  /// A node whose result keeps the codes of its first input.
  value_id keep(std::string op, std::vector<value_id> operands, attribute_map attributes = {}) {
    const std::optional<quantization> kept = model.values[operands[0]].quantized;
    return label(add(std::move(op), std::move(operands), std::move(attributes)), kept);
  }

  /// A node whose result has a scale and a zero point of its own.
  value_id compute(std::string op, std::vector<value_id> operands, attribute_map attributes = {}) {
    const value_id result = keep(std::move(op), std::move(operands), std::move(attributes));
    if (!model.values[result].quantized) return result;
    return label(result,
                 bytes_of(static_cast<float>(draw_.real(0.02, 0.03)), static_cast<int>(draw_.integer(-20, 20))));
  }

  /// A layer whose weights, with a scale for each channel, keep the size of its input.
  value_id layer(std::string op, value_id x, const shape& filter, attribute_map attributes = {}, bool has_bias = true) {
    const double bound =
        std::sqrt(3.0 * static_cast<double>(filter[0]) / static_cast<double>(detail::element_count(filter)));
    std::vector operands{x, weights(filter, -bound, bound)};
    if (has_bias) operands.push_back(weights({filter[0]}, -0.3, 0.3));
    if (const std::optional<quantization> given = model.values[x].quantized) {
      quantization grid{{}, {-127, 127}};
      for (std::int64_t channel = 0; channel < filter[0]; ++channel) {
        grid.maps.push_back({static_cast<float>(bound / draw_.real(100, 127))});
      }
      round_constant(operands[1], grid);
      if (has_bias) round_constant(operands[2], detail::sum_quantization(*given, grid));
    }
    return compute(std::move(op), std::move(operands), std::move(attributes));
  }

  /// `op` of one number, as a Table if `x` holds codes.
  value_id function(const std::string& op, value_id x, const attribute_map& attributes = {}) {
    if (!model.values[x].quantized) return add(op, {x}, attributes);
    graph body;
    body.outputs = {body.add_node(op, op, {body.add_input("argument", dtype::float32, {})}, attributes)};
    const value_id y = compute("Table", {x});
    const quantization& from = *model.values[x].quantized;
    const tensor reals = session(body).run({detail::dequantize_tensor(detail::all_codes(from.codes), from)})[0];
    model.nodes.back().attributes["entries"] =
        detail::share(detail::quantize_tensor(reals, *model.values[y].quantized));
    model.nodes.back().bodies = {body};
    return y;
  }

  value_id resize(value_id x, float factor, attribute_map attributes = {}) {
    return keep("Resize", {x, no_value, constant(floats({4}, {1, factor, factor, 1}))}, std::move(attributes));
  }

  value_id slice(value_id x, std::int64_t axis, std::int64_t start, std::int64_t end, std::int64_t stride = 1) {
    return keep("Slice", {x, integers({start}), integers({end}), integers({axis}), integers({stride})});
  }

  /// Into parts of the given lengths.
  std::vector<value_id> split(value_id x, std::int64_t axis, const shape& lengths) {
    keep("Split", {x, integers(lengths)}, {{"axis", axis}});
    std::vector<value_id>& parts = model.nodes.back().outputs;
    while (parts.size() < lengths.size()) {
      parts.push_back(
          model.add_value({.name = detail::text("part", model.values.size()), .quantized = model.values[x].quantized}));
    }
    return parts;
  }

  graph giving(value_id output) { return ending_in({output}); }

 private:
  void round_constant(value_id id, const quantization& grid) {
    model.values[id].constant = detail::share(detail::quantize_tensor(*model.values[id].constant, grid));
    label(id, grid);
  }

  random_source draw_{7};
};

/// Two samples for any model, over the whole range of an input's codes. A symbolic axis gets the extent 2.
inline sample_list samples_for(const graph& model) {
  random_source random(11);
  std::vector<std::vector<tensor>> samples(2);
  for (std::vector<tensor>& sample : samples) {
    for (const value_id id : model.inputs) {
      const value& input = model.values[id];
      shape extents = *input.extents;
      std::ranges::replace(extents, dynamic_extent, 2);
      const code_range range = input.quantized ? input.quantized->codes : code_range{-8, 8};
      const tensor reals(extents, random.reals(detail::element_count(extents), static_cast<double>(range.min),
                                               static_cast<double>(range.max)));
      sample.push_back(detail::converted(
          input.type == dtype::boolean ? tensor(extents, std::vector(reals.size(), true)) : reals, input.type));
    }
  }
  return sample_list(std::move(samples));
}

/// The largest difference between the results of two models on such samples.
inline double largest_change(const graph& before, const graph& after) {
  sample_list samples = samples_for(before);
  return detail::compare_results(before, after, samples, {}, builtin_operators()).largest;
}

inline pass pass_called(const lowering_target& target, const std::string& name) {
  const auto found = std::ranges::find(target.passes, name, &pass::name);
  REQUIRE(found != target.passes.end());
  return *found;
}

/// `model` after one pass, in the target's arithmetic. The pass is verified, and its result goes through `.rq`.
inline graph after_pass(const lowering_target& target, const std::string& name, graph model) {
  model.arithmetic = target.arithmetic;
  sample_list samples = samples_for(model);
  run_passes(model, {pass_called(target, name)}, {.verify = &samples});
  const graph reloaded = from_rq(to_rq(model));
  CHECK(largest_change(model, reloaded) == 0);
  return reloaded;
}

/// One pass of a target, as a function from a graph to the operators that it leaves.
struct row {
  lowering_target target;
  std::string name;

  graph apply(graph model) const { return after_pass(target, name, std::move(model)); }
  std::string operator()(graph model) const { return operators_of(apply(std::move(model))); }
};

/// What lowering leaves unaccepted, as in "Softmax: the target has no such operator".
inline std::string refusals(const lowering_target& target, graph model, int opt_level = 3) {
  std::string words;
  for (const refused_node& refused : lower(std::move(model), target, {.opt_level = opt_level}).refused) {
    words += detail::text(words.empty() ? "" : "; ", refused.op, ": ", refused.reason);
  }
  return words;
}

inline const tensor& operand_of(const graph& model, const std::string& op, std::size_t index) {
  const auto found = std::ranges::find(model.nodes, op, &node::op);
  REQUIRE(found != model.nodes.end());
  return *model.values[found->inputs.at(index)].constant;
}

}  // namespace requant::test::lowering_tests
