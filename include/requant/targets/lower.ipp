// Running a target's passes, and checking each node against its limits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <utility>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/dataflow.hpp>
#include <requant/core/some_names.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/targets/common/given_precision.hpp>
#include <requant/targets/common/host.hpp>
#include <requant/targets/lower.hpp>

namespace requant {
namespace detail {

/// A graph holds scales, from which the planner derives the multipliers of whichever arithmetic it names.
REQUANT_LAZY pass arithmetic_pass(arithmetic_kind wanted) {
  const auto apply = [wanted](graph& model, const registry&) {
    const auto has_codes = [](const value& held) { return held.quantized.has_value(); };
    if (model.arithmetic == wanted || std::ranges::none_of(model.values, has_codes)) return false;
    for_each_graph(model, [&](graph& part) {
      part.arithmetic = wanted;
      std::ranges::for_each(part.nodes, drop_stated_multipliers);
    });
    return true;
  };
  return inexact({"switch-arithmetic", 0, apply});
}

REQUANT_LAZY std::string object_to_types(const node& subject, const graph& model, const std::vector<dtype>& types) {
  for (const auto* ids : {&subject.inputs, &subject.outputs}) {
    for (const value_id id : *ids) {
      if (id == no_value) continue;
      const value& operand = model.values[id];
      const bool is_held = operand.constant ? operand.quantized && size_of(operand.type) <= 2
                                            : operand.quantized || is_floating(operand.type);
      if (is_held && std::ranges::count(types, operand.type) == 0)
        return text("'", operand.name, "' is ", operand.type);
    }
  }
  return "";
}

/// Why the target does not accept a node; empty if it does.
REQUANT_LAZY std::string objection_of(const lowering_target& target, const node& subject, const graph& model) {
  const auto applies = [&](const accepted_operators& entry) {
    return entry.names.empty() || std::ranges::count(entry.names, subject.op) > 0;
  };
  if (std::ranges::none_of(target.operators, applies)) return "the target has no such operator";
  std::string reason = object_to_types(subject, model, target.types);
  for (const accepted_operators& entry : target.operators) {
    if (reason.empty() && entry.objection && applies(entry)) reason = entry.objection(subject, model);
  }
  return reason;
}

/// Arithmetic on shapes is folded before anything runs, and only control flow leaves its bodies to the target.
REQUANT_LAZY void list_refused(graph& model, const lowering_target& target, bool has_host, const registry& operators,
                               std::vector<refused_node>& refused) {
  const std::vector<bool> is_planned = known_when_planned(model, operators);
  const rewriter links(model);
  const auto is_for_host = [&](const node& subject) {
    if (!has_host || !stays_with_host(subject, links)) return false;
    const bool has_floats = is_floating(links[subject.inputs[0]].type) || is_floating(links[subject.outputs[0]].type);
    return !target.fit_ends || has_floats || (subject.is<ops::identity>() && !links[subject.inputs[0]].quantized);
  };
  for (node& current : model.nodes) {
    if ((current.has_output(0) && is_planned[current.outputs[0]]) || is_for_host(current)) continue;
    std::string reason = within(describe(current), [&] { return objection_of(target, current, model); });
    if (!reason.empty()) refused.push_back({current.name, current.op, std::move(reason)});
    if (!current.is<ops::branch, ops::loop>()) continue;
    for (graph& body : current.bodies) {
      list_refused(body, target, false, operators, refused);
    }
  }
}

/// The passes rely on each node's operands. Symbolic axes are probed with guesses, so there a misfit proves nothing.
REQUANT_LAZY void require_sound(graph model, const registry& operators) {
  check_structure(model);
  if (!std::ranges::all_of(model.inputs, [&](value_id id) { return has_static_shape(model.values[id]); })) return;
  sort_nodes(model);
  if (const std::optional<std::string> misfit = annotate(model, operators)) fail(*misfit);
}

/// Symbolic axes get the extents of the first sample.
REQUANT_LAZY void fix_shapes_by(data_source& samples, graph& model) {
  if (samples.size() == 0) return;
  const std::vector<tensor> first = samples.sample(0);
  for (std::size_t i = 0; i < std::min(first.size(), model.inputs.size()); ++i) {
    value& input = model.values[model.inputs[i]];
    if (!has_static_shape(input)) input.extents = first[i].extents();
  }
}

REQUANT_API lower_result lower_and_narrow(graph model, const lowering_target& target, const pass_options& options,
                                          const registry& operators) {
  std::vector<pass> passes{arithmetic_pass(target.arithmetic)};
  const auto last =
      target.passes.end() - static_cast<std::ptrdiff_t>(std::min(target.last_passes, target.passes.size()));
  passes.insert(passes.end(), target.passes.begin(), last);
  lower_result result{std::move(model)};
  if (target.needs_fixed_shapes && options.verify != nullptr) fix_shapes_by(*options.verify, result.model);
  result.passes = run_passes(result.model, passes, options, operators);
  if (last != target.passes.end()) {
    std::ranges::move(run_passes(result.model, {last, target.passes.end()}, options, operators),
                      std::back_inserter(result.passes));
  }
  graph written = result.model;
  if (target.fit_ends) target.fit_ends(written);
  list_refused(written, target, true, operators, result.refused);
  return result;
}

}  // namespace detail

REQUANT_API lower_result lower(graph model, const lowering_target& target, const pass_options& options,
                               const registry& operators) {
  detail::require_sound(model, operators);
  const std::vector<std::string> too_wide = detail::too_wide_for(target, model, operators);
  detail::require(too_wide.empty(), "lowering for ", target.name, " would take away the precision that was given to ",
                  detail::some_names(too_wide), "; start from the float model, with 'requant quantize --target ",
                  target.name, "'");
  return detail::lower_and_narrow(std::move(model), target, options, operators);
}

REQUANT_API void require_accepted(const lowering_target& target, const std::vector<refused_node>& refused) {
  std::string lines;
  for (const refused_node& each : refused) {
    lines += detail::text("\n  node '", each.name, "' (", each.op, "): ", each.reason);
  }
  detail::require(refused.empty(), target.name, " does not accept ", refused.size(),
                  refused.size() == 1 ? " node:" : " nodes:", lines);
}

}  // namespace requant
