// Attention masks. Exporters hide a score by adding minus infinity, the lowest float or -10000 to it, and any of those
// would swamp a calibrated range. Here they become a boolean operand of the Softmax.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/mask_splitter.hpp>

namespace requant::detail {

/// The IsNaN nodes that test a value, perhaps after a Cast.
inline std::vector<node*> nan_tests_of(value_id id, const rewriter& edit) {
  std::vector<node*> tests;
  for (std::vector pending{id}; !pending.empty();) {
    const value_id tested = pending.back();
    pending.pop_back();
    for (node* user : edit.users(tested)) {
      if (user->is<ops::is_nan>() && has_form(*user, 1)) tests.push_back(user);
      if (user->is<ops::cast>() && has_form(*user, 1)) pending.push_back(user->outputs[0]);
    }
  }
  return tests;
}

/// For each row of a Softmax, whether all its scores are minus infinity. None if that cannot happen.
inline value_id empty_rows(const node& softmax, mask_splitter& infinities, pattern_rewriter& edit) {
  const value_id infinite = infinities.split(softmax.inputs[0]).hidden;
  auto axis = attribute_or(softmax.attributes, "axis", std::int64_t{-1});
  if (axis >= 0) axis -= static_cast<std::int64_t>(edit.rank(softmax.inputs[0]).value_or(0));
  if (infinite == no_value || axis >= 0 || axis < -static_cast<std::int64_t>(max_rank)) return no_value;
  // The mask may have fewer axes than the scores.
  const tensor nowhere(dtype::boolean, shape(static_cast<std::size_t>(-axis), 1));
  const value_id ranked =
      infinities.add(ops::logical_or::name, {infinite, edit.add_constant(softmax.name + ":nowhere", nowhere)}, infinite,
                     dtype::boolean);
  const value_id axes = edit.add_constant(softmax.name + ":axis", vector_tensor(shape{axis}));
  return infinities.add(ops::reduce_min::name, {ranked, axes}, infinite, dtype::boolean);
}

/// Makes `test`, an IsNaN of a Softmax, true in the rows that are `empty`, where a masked Softmax gives no NaN.
inline void test_rows(node& test, value_id empty, pattern_rewriter& edit) {
  const value_id tested = test.inputs[0];
  const value_id found = test.outputs[0];
  const auto broadcasts = [&](const node* user) {
    return user->is<ops::where>() && has_form(*user, 3) && user->inputs[2] == tested;
  };
  if (!edit.is_output(found) && std::ranges::all_of(edit.users(found), broadcasts)) {
    edit.redirect_users(found, empty);
  } else {
    edit.replace(test, ops::logical_or::name,
                 {edit.add_node(ops::is_nan::name, {tested}, {}, edit.like(found, ":computed")), empty});
  }
}

/// Gives each Softmax whose scores are masked a boolean operand, true where a score is kept. In ONNX a row of minus
/// infinities gives NaN, and graphs look for that with IsNaN; such a test goes by the mask instead.
inline void extract_masks(graph& model, const registry& operators, const mask_input_test& is_mask = {}) {
  for_each_graph(model, [&](graph& part) {
    pattern_rewriter edit(part, operators);
    mask_splitter splitter(edit, hides, &part == &model ? is_mask : nullptr);
    mask_splitter infinities(edit, is_minus_infinity, &part == &model ? is_mask : nullptr);
    struct masked_softmax {
      node* softmax;
      value_id scores;
      value_id kept;
    };
    std::vector<masked_softmax> found;
    std::vector<std::pair<node*, value_id>> guards;
    std::map<value_id, value_id> negations;
    for (node& current : edit.present_nodes()) {
      if (!current.is<ops::softmax>() || !has_form(current, 1)) continue;
      const auto [finite, hidden] = splitter.split(current.inputs[0]);
      if (finite == no_value || hidden == no_value) continue;
      if (!negations.contains(hidden))
        negations[hidden] = splitter.add(ops::logical_not::name, {hidden}, hidden, dtype::boolean);
      found.push_back({&current, finite, negations[hidden]});
      for (node* test : nan_tests_of(current.outputs[0], edit)) {
        guards.emplace_back(test, empty_rows(current, infinities, edit));
      }
    }
    for (const auto& [test, empty] : guards) {
      if (empty != no_value) test_rows(*test, empty, edit);
    }
    for (const masked_softmax& masked : found) {
      edit.set_inputs(*masked.softmax, {masked.scores, masked.kept});
    }
    edit.finish();
  });
}

}  // namespace requant::detail
