// The simplest way to run a model: tensors in, tensors out.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <requant/runtime/plan.hpp>

namespace requant {

/// One line of a profile.
struct layer_time {
  std::string name{};
  std::string op{};      ///< with the operators fused into it, as in "Conv+Add"
  std::string kernel{};  ///< the one that the planner chose, if there was a choice
  double seconds = 0;
};

namespace detail {

class runner;

}  // namespace detail

/// Plans a float or quantized model for each new set of input shapes, and runs it. For one thread at a time; `plan`
/// and `context` share a model among threads, and copy nothing.
class session {
 public:
  REQUANT_API explicit session(const graph& model, const plan_options& options = {},
                               const registry& operators = builtin_operators());
  REQUANT_API explicit session(graph&& model, const plan_options& options = {},
                               const registry& operators = builtin_operators());
  session(session&&) noexcept;
  session& operator=(session&&) noexcept;
  ~session();

  REQUANT_API const graph& model() const noexcept;

  /// Takes one tensor for each of the model's inputs, in its order and types, and gives one for each output. A
  /// quantized model refuses NaN.
  REQUANT_API std::vector<tensor> run(std::span<const tensor> inputs);

  REQUANT_LAZY std::vector<tensor> run(std::initializer_list<tensor> inputs) { return run(std::span(inputs)); }

  /// Runs once, and tells how long each layer took.
  REQUANT_API std::vector<layer_time> profile(std::span<const tensor> inputs);

  /// Forgets what streaming operators remember.
  REQUANT_API void reset();

 private:
  std::unique_ptr<detail::runner> runner_;
  executor* threads_;
  bool refuses_nan_;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/session.ipp>
#endif
