// Named passes, and the driver that repeats a list of them until the graph stops changing.
#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/runtime/plan.hpp>

namespace requant {

struct pass {
  std::string name{};

  /// From 0, for a pass that is needed and always runs, to 3.
  int level = 0;

  /// Tells whether it changed the graph, whose values carry their types and shapes. It may leave dead nodes behind.
  std::function<bool(graph&, const registry&)> apply{};

  /// Whether an integer graph keeps its bits, and a float graph its results but for rounding.
  bool keeps_result = true;

  /// If not, it runs in the first round only.
  bool repeats = true;
};

/// The pass that offers each node to `rewrite`, in order, in the graph and in its bodies. `rewrite` finishes matching
/// before it changes anything, and tells whether it did.
REQUANT_API pass pattern_pass(std::string name, int level, std::function<bool(node& root, graph_editor& edit)> rewrite);

/// The same for a function, which may be overloaded or a template.
REQUANT_API pass pattern_pass(std::string name, int level, bool (&rewrite)(node& root, graph_editor& edit));

/// `optimize`, as a pass that runs once.
REQUANT_API pass optimizing_pass();

struct pass_options {
  /// Passes of a higher level are left out.
  int opt_level = 3;

  /// It is an error if the last of these rounds still changes the graph.
  int most_rounds = 16;

  /// If set, gets the lines that each pass removes from the graph and adds to it.
  std::ostream* changes = nullptr;

  /// If set, the graph runs on these samples before and after each pass. The first pass that changes the result, and
  /// says that it does not, is an error.
  data_source* verify = nullptr;

  plan_options running{};
};

/// A pass that changed the graph.
struct applied_pass {
  std::string name{};
  bool keeps_result = true;
  std::optional<double> largest_change{};  ///< of any element of any output, if there were samples to verify on
};

namespace detail {

/// Removes dead code, and notes types and shapes. Gives the complaint of the first node that refuses its operands.
REQUANT_API std::optional<std::string> tidy(graph& model, const registry& operators);

}  // namespace detail

/// Runs `passes` in order, round after round, until none changes the graph, and lists those that did. After each, dead
/// code is removed, constants are folded, shapes are inferred and the graph is checked. An error names the pass, and
/// leaves `model` as it was.
REQUANT_API std::vector<applied_pass> run_passes(graph& model, const std::vector<pass>& passes,
                                                 const pass_options& options = {},
                                                 const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/pass_manager.ipp>
#endif
