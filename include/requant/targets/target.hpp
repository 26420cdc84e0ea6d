// A target as data: what to do to a graph, and what may be left of it.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <requant/passes/pass_manager.hpp>

namespace requant {

/// Operators that a target has, and the limits on them.
struct accepted_operators {
  /// If empty, every operator.
  std::vector<std::string> names{};

  /// Why a node is beyond the limits; empty if it is not. May be null.
  std::function<std::string(const node&, const graph&)> objection = nullptr;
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

/// An entry that refuses its operators outright.
REQUANT_LAZY accepted_operators never(std::vector<std::string> names, std::string reason) {
  return {std::move(names), [words = std::move(reason)](const node&, const graph&) { return words; }};
}

}  // namespace detail
}  // namespace requant
