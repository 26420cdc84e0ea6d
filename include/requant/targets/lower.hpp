// Rewriting a graph until a target accepts it, and naming the nodes that it still would not.
#pragma once

#include <string>
#include <vector>

#include <requant/targets/cadence/target.hpp>
#include <requant/targets/circle/target.hpp>
#include <requant/targets/ethos_u/target.hpp>
#include <requant/targets/litert/target.hpp>

namespace requant {

struct refused_node {
  std::string name{};
  std::string op{};
  std::string reason{};
};

struct lower_result {
  graph model{};
  std::vector<applied_pass> passes{};   ///< those that changed it
  std::vector<refused_node> refused{};  ///< empty if the target accepts it
};

namespace detail {

/// `lower`, whatever that takes away.
REQUANT_API lower_result lower_and_narrow(graph model, const lowering_target& target, const pass_options& options,
                                          const registry& operators);

}  // namespace detail

/// Gives a quantized model the target's arithmetic, runs the target's passes, and lists what is left that it does not
/// accept. Conversions of type and layout at the graph's inputs and outputs stay with the host, and are not listed.
///
/// It is an error if the model has more bits inside than the target keeps; `for_target` quantizes within them.
REQUANT_API lower_result lower(graph model, const lowering_target& target, const pass_options& options = {},
                               const registry& operators = builtin_operators());

/// Throws an error that lists the refused nodes, if there are any.
REQUANT_API void require_accepted(const lowering_target& target, const std::vector<refused_node>& refused);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/lower.ipp>
#endif
