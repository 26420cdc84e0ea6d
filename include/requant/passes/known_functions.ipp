// Finding the groups of nodes that are functions of one value, and asking what they compute.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/analysis/infer.hpp>
#include <requant/analysis/sized_copy.hpp>
#include <requant/analysis/symbolic.hpp>
#include <requant/graph/structure.hpp>
#include <requant/passes/function_writer.hpp>
#include <requant/passes/known_functions.hpp>
#include <requant/runtime/runner.hpp>

namespace requant::detail {

class function_finder {
 public:
  REQUANT_LAZY function_finder(graph& model, const registry& operators, std::span<const shape> example)
      : original_(model),
        example_(example),
        edit_(model, operators),
        is_planned_(known_when_planned(model, operators)) {}

  REQUANT_LAZY bool run() {
    bool has_found = false;
    for (const node& current : edit_.present_nodes()) {
      if (!mixes_elements(current) || !current.has_input(0)) continue;
      value_id root = current.inputs[0];
      for (int depth = 0; depth < deepest_root && root != no_value; ++depth) {
        const bool is_new = is_computed(root) && edit_[root].type == dtype::float32 && tried_.insert(root).second;
        if (is_new && rewrite_from(root)) {
          has_found = true;
          break;
        }
        root = sole_source(root);
      }
    }
    edit_.finish();
    return has_found;
  }

 private:
  static constexpr int deepest_root = 4;
  static constexpr std::size_t most_nodes = 48;

  REQUANT_LAZY static bool mixes_elements(const node& subject) {
    return is_reduction(subject) || subject.is<ops::softmax, ops::global_average_pool, ops::global_max_pool>();
  }

  bool is_computed(value_id id) const { return id != no_value && !edit_[id].constant && !is_planned(id); }
  bool is_planned(value_id id) const { return id < is_planned_.size() && is_planned_[id]; }

  REQUANT_LAZY bool may_take_part(const node& subject) const {
    if (subject.outputs.size() != 1 || !subject.has_output(0) || !subject.bodies.empty()) return false;
    return mixes_elements(subject) || edit_.operators().at(subject).pointwise != nullptr ||
           edit_.has(subject, trait::elementwise) || edit_.has(subject, trait::rearranges);
  }

  /// The one value from which `id` is computed, element by element.
  REQUANT_LAZY value_id sole_source(value_id id) const {
    const node* source = edit_.producer(id);
    if (source == nullptr || mixes_elements(*source) || !may_take_part(*source)) return no_value;
    std::set<value_id> operands;
    std::ranges::copy_if(source->inputs, std::inserter(operands, operands.end()),
                         [&](value_id operand) { return is_computed(operand); });
    return operands.size() == 1 ? *operands.begin() : no_value;
  }

  /// Nodes that depend on `root` and on nothing else, each after those that it reads.
  REQUANT_LAZY std::vector<node*> region_of(value_id root) const {
    std::vector<node*> region;
    std::vector<value_id> inside{root};
    const auto is_at_hand = [&](value_id id) { return !is_computed(id) || std::ranges::count(inside, id) > 0; };
    for (std::size_t next = 0; next < inside.size(); ++next) {
      for (node* user : edit_.users(inside[next])) {
        if (region.size() == most_nodes) return region;
        if (!may_take_part(*user) || is_at_hand(user->outputs[0]) || !std::ranges::all_of(user->inputs, is_at_hand))
          continue;
        region.push_back(user);
        inside.push_back(user->outputs[0]);
      }
    }
    return region;
  }

  /// The nodes at which a function may end: those after a reduction, or after a Softmax and a Log.
  REQUANT_LAZY std::vector<node*> ends_in(std::span<node* const> region) const {
    std::vector<node*> ends;
    std::set<const node*> after_softmax;
    for (node* member : region) {
      const auto follows = [&](const auto& earlier) {
        return std::ranges::any_of(member->inputs,
                                   [&](value_id id) { return std::ranges::count(earlier, edit_.producer(id)) > 0; });
      };
      if (member->is<ops::softmax>() || follows(after_softmax)) after_softmax.insert(member);
      const bool reduces = mixes_elements(*member) && !member->is<ops::softmax>();
      if (reduces || follows(ends) || (member->is<ops::log>() && follows(after_softmax))) ends.push_back(member);
    }
    std::erase_if(
        ends, [&](const node* end) { return mixes_elements(*end) || edit_[end->outputs[0]].type != dtype::float32; });
    return ends;
  }

  /// The model for the example's shapes and, if it has symbolic axes, for longer ones first.
  REQUANT_LAZY const std::deque<sized_copy>& sized_copies() {
    if (!sized_.empty()) return sized_;
    if (has_symbolic_inputs(original_)) sized_.emplace_back(original_, example_, 2, edit_.operators());
    sized_.emplace_back(original_, example_, 1, edit_.operators());
    return sized_;
  }

  /// A probe of the region from `root` to `end`, without the clamp of that. None unless `sized` has both.
  REQUANT_LAZY std::optional<function_probe> probe_of(value_id root, std::span<node* const> region, const node& end,
                                                      const sized_copy& sized) const {
    const value* x = sized.find(edit_[root]);
    const value* y = sized.find(edit_[end.outputs[0]]);
    if (x == nullptr || y == nullptr || element_count(*x->extents) < 2) return std::nullopt;

    graph part;
    std::map<value_id, value_id> ids{{no_value, no_value}, {root, part.add_input("x", dtype::float32, x->extents)}};
    for (const node* member : region.first(std::ranges::find(region, &end) - region.begin() + 1)) {
      std::vector<value_id> operands;
      for (const value_id id : member->inputs) {
        if (!ids.contains(id)) {
          const value* known = edit_[id].constant ? &edit_[id] : sized.find(edit_[id]);
          if (known == nullptr || !known->constant) return std::nullopt;
          ids[id] = part.add_value(*known);
        }
        operands.push_back(ids[id]);
      }
      ids[member->outputs[0]] = part.add_node(member->name, member->op, operands, member->attributes);
    }
    part.nodes.back().attributes.erase("min");
    part.nodes.back().attributes.erase("max");
    part.outputs = part.nodes.back().outputs;
    sort_nodes(part);

    const auto engine = std::make_shared<runner>(
        std::move(part), settings_for({.instruction_set = isa::scalar}, edit_.operators()), nullptr);
    return function_probe(*x->extents, [engine](const tensor& numbers) { return engine->run({&numbers, 1}).front(); });
  }

  /// The function must keep the shape, and be the same, at both sizes. Where the model takes only one, its axes must be
  /// fixed.
  REQUANT_LAZY std::optional<known_function> function_at(value_id root, std::span<node* const> region,
                                                         const node& end) {
    std::optional<known_function> found;
    std::size_t probes = 0;
    for (const sized_copy& sized : sized_copies()) {
      const value* x = sized.find(edit_[root]);
      const value* y = sized.find(edit_[end.outputs[0]]);
      if (x != nullptr && y != nullptr && x->extents != y->extents) return std::nullopt;

      const std::optional<function_probe> probe = probe_of(root, region, end, sized);
      if (!probe) continue;
      if (probes++ == 0) found = probe->identify();
      if (!found || (probes > 1 && !probe->agrees_with(*found))) return std::nullopt;
    }
    if (found && probes < sized_.size() && !has_fixed_axes(*found, edit_[root])) return std::nullopt;
    return found;
  }

  REQUANT_LAZY static bool has_fixed_axes(const known_function& function, const value& x) {
    if (!x.extents || x.extents->size() != function.axes.size()) return false;
    for (std::size_t axis = 0; axis < function.axes.size(); ++axis) {
      const bool has_parameters =
          function.is_normalisation() && function.gain.extents()[axis] * function.offset.extents()[axis] > 1;
      if ((function.axes[axis] || has_parameters) && is_symbolic_axis(x, axis)) return false;
    }
    return true;
  }

  /// Whether `later` only scales or shifts the result of `earlier`, which nothing else reads.
  REQUANT_LAZY bool is_affine_after(const node& later, const node& earlier) const {
    const auto is_constant = [&](value_id id) { return edit_.constant(id) != nullptr; };
    return later.is<ops::add, ops::sub, ops::mul, ops::div>() && !is_clamped(earlier) &&
           edit_.sole_user(earlier.outputs[0]) == &later && std::ranges::any_of(later.inputs, is_constant);
  }

  /// Takes the first end that fits, so that a clamp which the probes never reach cannot be lost. A gain and an offset
  /// that follow a normalisation then join it.
  REQUANT_LAZY bool rewrite_from(value_id root) {
    const std::vector<node*> region = region_of(root);
    std::optional<known_function> found;
    node* last = nullptr;
    for (node* end : ends_in(region)) {
      if (found && !(found->is_normalisation() && is_affine_after(*end, *last))) continue;
      if (edit_.operators().at(*end).pointwise == nullptr || end->is<ops::clip>()) continue;
      if (std::optional<known_function> function = function_at(root, region, *end)) {
        found = std::move(function);
        last = end;
      }
    }
    if (found) function_writer(edit_, root, *last).write(*found);
    return found.has_value();
  }

  graph original_;
  std::span<const shape> example_;
  graph_editor edit_;
  std::vector<bool> is_planned_;
  std::set<value_id> tried_;
  std::deque<sized_copy> sized_;
};

REQUANT_API bool recognise_functions(graph& model, const registry& operators, std::span<const shape> example) {
  bool has_found = false;
  for_each_graph(model, [&](graph& part) {
    std::vector<shape> shapes(example.begin(), example.end());
    if (&part != &model) {
      shapes.clear();
      for (const value_id id : part.inputs) {
        if (!has_static_shape(part.values[id])) return;
        shapes.push_back(*part.values[id].extents);
      }
    }
    // A Softmax that was found may have a Log after it.
    for (int sweep = 0; sweep < 2 && function_finder(part, operators, shapes).run(); ++sweep) {
      has_found = true;
    }
  });
  return has_found;
}

}  // namespace requant::detail
