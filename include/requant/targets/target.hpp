// A target as data: what to do to a graph, and what may be left of it.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/passes/float_rewrite.hpp>
#include <requant/passes/pass_manager.hpp>

namespace requant {

/// Why a node is beyond a target's limits; empty if it is not.
using node_objection = std::function<std::string(const node&, const graph&)>;

/// Operators that a target has, and the limits on them.
struct accepted_operators {
  /// If empty, every operator.
  std::vector<std::string> names{};

  /// May be null.
  node_objection objection = nullptr;
};

struct lowering_target {
  std::string name{};
  arithmetic_kind arithmetic = arithmetic_kind::exact;
  std::vector<pass> passes{};

  /// What may hold real numbers, as floats or as codes. Biases and plain integers are not held to it.
  std::vector<dtype> types{};

  /// A node is accepted if some entry has its operator, and none of those objects.
  std::vector<accepted_operators> operators{};

  /// What the passes narrow wider codes to. `lower` refuses a model that has wider ones inside.
  int activation_bits = 16;
  int weight_bits = 16;

  /// The default scheme keeps its search, although the target has only bytes. Otherwise that is plain w8a8.
  bool searches_bytes = false;

  /// Its files have no symbolic axes, so `for_target` gives the inputs the shapes of the first sample.
  bool needs_fixed_shapes = false;

  /// Operators that it has for floats only, so `for_target` leaves them in float32.
  std::vector<std::string> float_operators{};

  /// Few of its kernels take 16 bits, so `for_target` gives activations those only where it is asked to.
  bool prefers_bytes = false;

  /// Whether a layer's kernel takes one scale for all of its weights, so `for_target` gives it that. May be null.
  std::function<bool(const node&)> needs_one_weight_scale = nullptr;

  /// So many of `passes`, at their end, start only when the others have finished.
  std::size_t last_passes = 0;

  /// If set, the host only converts floats. This takes out the transposes that the file's inputs and outputs make
  /// needless, and any other must be accepted.
  std::function<void(graph&)> fit_ends = nullptr;

  /// If set, the default scheme may give activations 16 bits. This is what they cost there, against their cost here.
  std::optional<double> price_of_16x8{};

  /// `for_target` has the quantizer apply these.
  std::vector<float_rewrite> float_rewrites{};
};

namespace detail {

/// `rewrite`, marked as one that may change results.
REQUANT_LAZY pass inexact(pass rewrite) {
  rewrite.keeps_result = false;
  return rewrite;
}

/// `rewrite`, for the first round only.
REQUANT_LAZY pass once(pass rewrite) {
  rewrite.repeats = false;
  return rewrite;
}

/// A pass of level 0 that offers `rewrite` those nodes of these operators to which the target objects.
template <class... Operators>
pass pass_for_refused(std::string name, node_objection objection, pattern rewrite) {
  return pattern_pass(std::move(name), 0, [objects = std::move(objection), rewrite](node& root, graph_editor& edit) {
    return root.is<Operators...>() && !objects(root, edit.model()).empty() && rewrite(root, edit);
  });
}

/// The message of the error that `attempt` throws; empty if there is none.
REQUANT_LAZY std::string complaint_of(function_ref<void()> attempt) {
  const auto run = [&] {
    attempt();
    return std::string();
  };
  return catching<error>(run, [](const error& cause) { return std::string(cause.what()); });
}

/// An entry that refuses its operators outright.
REQUANT_LAZY accepted_operators never(std::vector<std::string> names, std::string reason) {
  return {std::move(names), [words = std::move(reason)](const node&, const graph&) { return words; }};
}

}  // namespace detail
}  // namespace requant
