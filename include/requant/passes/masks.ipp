// Taking masked scores apart, into the scores and the booleans that say which of them are hidden.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/masks.hpp>
#include <requant/passes/pattern.hpp>

namespace requant::detail {

REQUANT_LAZY bool is_minus_infinity(float number) noexcept { return number == -std::numeric_limits<float>::infinity(); }

/// Takes a float value apart: it is `finite` except where `hidden` is true.
class mask_splitter {
 public:
  struct parts {
    value_id finite = no_value;  ///< none: zero
    value_id hidden = no_value;  ///< none: nowhere
  };

  REQUANT_LAZY mask_splitter(graph_editor& edit, hiding_test hiding, mask_input_test is_mask)
      : edit_(edit), hides_(hiding), is_mask_(std::move(is_mask)) {}

  /// Adds the nodes that compute the parts, and changes none that exist.
  REQUANT_LAZY parts split(value_id id, int depth = 0) {
    constexpr int deepest = 32;
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    parts result{id};
    if (edit_.is_float(id) && edit_.constant(id) != nullptr) {
      result = split_constant(id);
    } else if (edit_.is_float(id) && edit_.is_input(id) && is_mask_ && is_mask_(edit_[id].name, hides_)) {
      result = {.hidden = as_boolean(id)};
    } else if (const node* source = edit_.producer(id); source != nullptr && edit_.is_float(id) && depth < deepest) {
      result = split_node(*source, depth + 1).value_or(result);
    }
    return known_[id] = result;
  }

  REQUANT_LAZY value_id add(std::string_view op, std::vector<value_id> operands, value_id named_after, dtype type,
                            attribute_map attributes = {}) {
    value result{.name = text(edit_[named_after].name, ":", op), .type = type};
    return edit_.add_node(op, std::move(operands), std::move(attributes), std::move(result));
  }

 private:
  REQUANT_LAZY bool always_hides(value_id id) const { return edit_.scalar(id) && hides_(*edit_.scalar(id)); }

  REQUANT_LAZY parts split_constant(value_id id) {
    tensor finite = converted(*edit_.constant(id), dtype::float32);
    if (std::ranges::none_of(finite.values<float>(), hides_)) return {is_zero(finite) ? no_value : id};
    tensor hidden(dtype::boolean, finite.extents());
    std::ranges::transform(finite.values<float>(), hidden.values<bool>().begin(), hides_);
    std::ranges::replace_if(finite.values<float>(), hides_, 0.0F);
    const std::string& name = edit_[id].name;
    return {is_zero(finite) ? no_value : edit_.add_constant(name + ":finite", std::move(finite)),
            edit_.add_constant(name + ":hidden", std::move(hidden))};
  }

  REQUANT_LAZY static bool is_zero(const tensor& reals) {
    return std::ranges::all_of(reals.values<float>(), [](float number) { return number == 0; });
  }

  REQUANT_LAZY std::optional<parts> split_node(const node& source, int depth) {
    if (source.outputs.size() != 1 || !source.has_input(0) || is_clamped(source)) return std::nullopt;
    if (source.is<ops::add>() && has_form(source, 2)) return split_sum(source, depth);
    if (source.is<ops::mul>() && has_form(source, 2)) return split_product(source);
    if (source.is<ops::where>() && has_form(source, 3)) return split_choice(source, depth);
    if (source.is<ops::constant_of_shape>()) return split_fill(source);
    if (!edit_.has(source, trait::rearranges) && !source.is<ops::trilu>()) return std::nullopt;

    const parts inner = split(source.inputs[0], depth);
    if (inner.hidden == no_value || inner.finite != no_value) return std::nullopt;
    if (source.is<ops::cast>()) return inner;
    std::vector<value_id> operands = source.inputs;
    operands[0] = inner.hidden;
    return parts{.hidden = add(source.op, operands, source.outputs[0], dtype::boolean, source.attributes)};
  }

  REQUANT_LAZY std::optional<parts> split_sum(const node& source, int depth) {
    const parts a = split(source.inputs[0], depth);
    const parts b = split(source.inputs[1], depth);
    if (a.hidden == no_value && b.hidden == no_value) return std::nullopt;
    const auto join = [&](std::string_view op, value_id x, value_id y, dtype type) {
      return x == no_value || y == no_value ? std::min(x, y) : add(op, {x, y}, source.outputs[0], type);
    };
    return parts{join(ops::add::name, a.finite, b.finite, dtype::float32),
                 join(ops::logical_or::name, a.hidden, b.hidden, dtype::boolean)};
  }

  /// (1 - keep) * lowest
  REQUANT_LAZY std::optional<parts> split_product(const node& source) {
    for (std::size_t side = 0; side < 2; ++side) {
      if (always_hides(source.inputs[side])) return parts{.hidden = as_boolean(source.inputs[1 - side])};
    }
    return std::nullopt;
  }

  REQUANT_LAZY std::optional<parts> split_fill(const node& source) {
    const shared_tensor fill = source.as<ops::constant_of_shape>().value;
    if (!fill || fill->size() != 1 || !hides_(to_vector<float>(*fill).front())) return std::nullopt;
    return parts{.hidden = add(source.op, source.inputs, source.outputs[0], dtype::boolean,
                               {{"value", share(converted(*fill, dtype::boolean))}})};
  }

  REQUANT_LAZY std::optional<parts> split_choice(const node& source, int depth) {
    const value_id condition = source.inputs[0];
    const value_id result = source.outputs[0];
    parts chosen = split(source.inputs[1], depth);
    parts other = split(source.inputs[2], depth);
    if (chosen.hidden == no_value && other.hidden == no_value) return std::nullopt;
    // x.masked_fill(x.bool(), lowest) leaves only the zeros of x.
    const node* test = edit_.producer<ops::cast>(condition);
    if (test != nullptr && test->inputs[0] == other.finite) other.finite = no_value;

    const auto choose = [&](value_id a, value_id b, dtype type) {
      const auto or_zero = [&](value_id id) {
        return id == no_value ? edit_.add_constant(edit_[result].name + ":zero", tensor(type, {})) : id;
      };
      return a == no_value && b == no_value ? no_value
                                            : add(ops::where::name, {condition, or_zero(a), or_zero(b)}, result, type);
    };
    parts joined{.hidden = choose(chosen.hidden, other.hidden, dtype::boolean)};
    if (always_hides(source.inputs[1]) || always_hides(source.inputs[2])) {
      joined.finite = std::min(chosen.finite, other.finite);
    } else {
      joined.finite = choose(chosen.finite, other.finite, dtype::float32);
    }
    return joined;
  }

  REQUANT_LAZY value_id as_boolean(value_id id) {
    return add(ops::cast::name, {id}, id, dtype::boolean, {{"to", static_cast<std::int64_t>(dtype::boolean)}});
  }

  graph_editor& edit_;
  hiding_test hides_;
  mask_input_test is_mask_;
  std::map<value_id, parts> known_;
};

/// The IsNaN nodes that test a value, perhaps after a Cast.
REQUANT_LAZY std::vector<node*> nan_tests_of(value_id id, const rewriter& edit) {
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
REQUANT_LAZY value_id empty_rows(const node& softmax, mask_splitter& infinities, graph_editor& edit) {
  const value_id infinite = infinities.split(softmax.inputs[0]).hidden;
  auto axis = softmax.as<ops::softmax>().axis;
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
REQUANT_LAZY void test_rows(node& test, value_id empty, graph_editor& edit) {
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

REQUANT_API void extract_masks(graph& model, const registry& operators, const mask_input_test& is_mask) {
  for_each_graph(model, [&](graph& part) {
    graph_editor edit(part, operators);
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
