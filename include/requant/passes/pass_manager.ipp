// Running passes, and checking the graph after each.
#pragma once

#include <algorithm>
#include <ostream>
#include <utility>

#include <requant/analysis/annotate.hpp>
#include <requant/graph/structure.hpp>
#include <requant/passes/body_inputs.hpp>
#include <requant/passes/listing.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/pass_manager.hpp>
#include <requant/passes/result_change.hpp>

namespace requant {

REQUANT_API pass pattern_pass(std::string name, int level,
                              std::function<bool(node& root, graph_editor& edit)> rewrite) {
  auto apply = [rule = std::move(rewrite)](graph& model, const registry& operators) {
    const auto visit = [&](node& root, graph_editor& edit) {
      return detail::within(detail::describe(root), [&] { return rule(root, edit); });
    };
    bool changed = false;
    detail::for_each_graph(model, [&](graph& part) { changed |= detail::sweep_nodes(part, operators, visit); });
    return changed;
  };
  return {std::move(name), level, std::move(apply)};
}

REQUANT_API pass pattern_pass(std::string name, int level, bool (&rewrite)(node& root, graph_editor& edit)) {
  return pattern_pass(std::move(name), level, &rewrite);
}

REQUANT_API pass optimizing_pass() {
  const auto apply = [](graph& model, const registry& operators) {
    const std::vector<std::string> before = detail::listing_of(model);
    optimize(model, operators);
    return detail::listing_of(model) != before;
  };
  return {.name = "optimize", .apply = apply, .repeats = false};
}

namespace detail {

REQUANT_API std::optional<std::string> tidy(graph& model, const registry& operators) {
  sort_nodes(model);
  check_structure(model);
  std::optional<std::string> misfit = annotate(model, operators);
  for (node& current : model.nodes) {
    describe_body_inputs(model, current);
    for (graph& body : current.bodies) {
      tidy(body, operators);
    }
  }
  return misfit;
}

class pass_runner {
 public:
  REQUANT_LAZY pass_runner(graph model, const pass_options& options, const registry& operators)
      : model_(std::move(model)), options_(options), operators_(operators) {
    check_structure(model_);
    takes_probes_ = !tidy(model_, operators_);
    make_names_unique(model_);
  }

  /// Tells whether the pass changed the graph.
  REQUANT_LAZY bool run(const pass& next) {
    graph changed = model_;
    if (!next.apply(changed, operators_)) return false;
    // Symbolic axes are probed with guesses, which a sound graph may refuse. Then a refusal proves nothing.
    if (const auto misfit = tidy(changed, operators_); misfit && takes_probes_) fail("it breaks ", *misfit);
    make_names_unique(changed);
    if (options_.changes != nullptr) *options_.changes << next.name << '\n' << difference_of(model_, changed);

    applied_pass& record = record_of(next);
    if (options_.verify != nullptr) {
      const result_change change = compare_results(model_, changed, *options_.verify, options_.running, operators_);
      require(change.breach.empty() || !next.keeps_result, "it changes the result: ", change.breach);
      record.largest_change = std::max(record.largest_change.value_or(0), change.largest);
    }
    model_ = std::move(changed);
    return true;
  }

  REQUANT_LAZY std::vector<applied_pass> finish(graph& model) && {
    model = std::move(model_);
    return std::move(applied_);
  }

 private:
  REQUANT_LAZY applied_pass& record_of(const pass& applied) {
    const auto found = std::ranges::find(applied_, applied.name, &applied_pass::name);
    return found != applied_.end() ? *found : applied_.emplace_back(applied_pass{applied.name, applied.keeps_result});
  }

  graph model_;
  const pass_options& options_;
  const registry& operators_;
  bool takes_probes_ = false;
  std::vector<applied_pass> applied_;
};

}  // namespace detail

REQUANT_API std::vector<applied_pass> run_passes(graph& model, const std::vector<pass>& passes,
                                                 const pass_options& options, const registry& operators) {
  detail::require(options.opt_level >= 0 && options.opt_level <= 3, "the optimisation level must be from 0 to 3, not ",
                  options.opt_level);
  detail::pass_runner runner(model, options, operators);
  for (int round = 1;; ++round) {
    std::vector<std::string> busy;
    for (const pass& next : passes) {
      if (next.level > options.opt_level || (round > 1 && !next.repeats)) continue;
      if (detail::within("pass '" + next.name + "'", [&] { return runner.run(next); })) busy.push_back(next.name);
    }
    if (busy.empty()) return std::move(runner).finish(model);
    detail::require(round < options.most_rounds, "the passes ", busy, " still change the graph in round ", round);
  }
}

}  // namespace requant
