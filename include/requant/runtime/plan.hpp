// A model made ready to run on inputs of given shapes.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <requant/runtime/builtin.hpp>

namespace requant {

struct plan_options {
  isa instruction_set = isa::best;  ///< `best`, or one of `available_isas()`
  executor* threads = nullptr;      ///< none: all work is done by the calling thread

  /// For the plan and its contexts, or the session. None: see `scoped_limits`.
  std::optional<resource_limits> limits{};
};

namespace detail {

struct planning_settings;
struct program;

REQUANT_API planning_settings settings_for(const plan_options& options, const registry& operators);

}  // namespace detail

/// The shapes of a model's inputs for one sample: a symbolic first axis is 1. Refuses any other symbolic axis.
REQUANT_API std::vector<shape> declared_shapes(const graph& model);

/// Shape arithmetic is folded, kernels are chosen, weights are packed and the arena is laid out. A plan is immutable,
/// its copies are cheap, and any number of contexts may run it at once.
class plan {
 public:
  REQUANT_API plan(graph model, std::span<const shape> input_shapes, const plan_options& options = {},
                   const registry& operators = builtin_operators());

  static constexpr std::size_t arena_alignment = detail::arena_alignment;

  /// The types and shapes that a run takes.
  REQUANT_API std::span<const operand> inputs() const noexcept;

  /// Those that it gives; none if the plan is not static.
  REQUANT_API std::span<const operand> outputs() const noexcept;

  /// The memory that a context needs: tensors, the kernels' scratch, and what streaming operators remember.
  REQUANT_API std::size_t arena_bytes() const noexcept;

  /// Whether every shape is settled. If not, some depend on data, and a run allocates when that data changes.
  REQUANT_API bool is_static() const noexcept;

 private:
  friend class context;

  std::shared_ptr<const detail::program> code_;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/plan.ipp>
#endif
