// What an operator sees while a graph is planned for concrete shapes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/core/isa.hpp>
#include <requant/graph/attributes.hpp>
#include <requant/graph/frame.hpp>
#include <requant/graph/quantization.hpp>
#include <requant/graph/row_work.hpp>
#include <requant/graph/strided_view.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant {

/// A value whose type and shape are settled.
struct operand {
  dtype type = dtype::float32;
  shape extents{};
  std::optional<quantization> quantized{};
  shared_tensor constant{};  ///< set if the elements are known while planning

  std::size_t rank() const noexcept { return extents.size(); }
  REQUANT_LAZY std::size_t size() const { return detail::element_count(extents); }
  REQUANT_LAZY std::size_t bytes() const { return size() * size_of(type); }

  /// The scale and zero point of a value that is quantized per tensor.
  REQUANT_LAZY const affine& map() const {
    detail::require(quantized.has_value(), "expected a quantized operand but found ", type);
    return quantized->per_tensor();
  }
};

/// A planned body of a control-flow operator. It runs in memory that the operator reserves as scratch.
class planned_body {
 public:
  virtual ~planned_body() = default;

  virtual std::span<const operand> outputs() const noexcept = 0;
  virtual std::size_t memory_bytes() const noexcept = 0;

  /// Where to copy an input before `run`; empty for one that was planned as a constant. A run leaves it intact.
  virtual std::span<std::byte> input(std::span<std::byte> memory, std::size_t index) const noexcept = 0;

  /// Where an output lies after `run`. It may be the memory of an input.
  virtual std::span<const std::byte> output(std::span<std::byte> memory, std::size_t index) const noexcept = 0;

  virtual void run(std::span<std::byte> memory, const frame& caller) const = 0;
};

/// The view of a node that its shape rule gets.
class shape_context {
 public:
  virtual ~shape_context() = default;

  virtual std::size_t input_count() const noexcept = 0;
  virtual bool has_input(std::size_t index) const noexcept = 0;
  virtual const operand& input(std::size_t index) const = 0;  ///< refuses one that is left out

  virtual std::size_t output_count() const noexcept = 0;
  virtual bool has_output(std::size_t index) const noexcept = 0;

  /// The elements of an input. If only a run can tell them, this does not return: the node, and all that follows from
  /// it, is planned during the run, and again whenever they change.
  virtual const tensor& constant(std::size_t index) = 0;

  REQUANT_LAZY std::vector<std::int64_t> integers(std::size_t index) {
    return detail::to_vector<std::int64_t>(constant(index));
  }

  /// For a quantized value the planner replaces `type` with its storage. An output that is left out is ignored.
  virtual void set_output(std::size_t index, dtype type, shape extents) = 0;

  /// Gives an output's elements outright. A node whose outputs are all given so needs no step: this is how Shape works,
  /// and how operators whose output size depends on their data do.
  virtual void set_constant(std::size_t index, tensor contents) = 0;

  /// Plans body `index`, once: later calls give the same. Null if some shape in it depends on data.
  virtual std::shared_ptr<const planned_body> plan_body(std::size_t index, std::vector<operand> inputs) = 0;

  /// Runs body `index` now, whatever its shapes depend on.
  virtual std::vector<tensor> run_body(std::size_t index, std::span<const tensor> inputs) = 0;
};

/// The view of a node that its forms get, once its outputs are known.
class plan_context : public shape_context {
 public:
  virtual const operand& output(std::size_t index) const = 0;

  /// For `detail::kernels_for`. It is `scalar` for a float node that must give the same bits on every CPU.
  virtual isa instruction_set() const noexcept = 0;
  /// The set of the whole plan, also for such a node.
  virtual isa plan_instruction_set() const noexcept = 0;
  virtual arithmetic_kind arithmetic() const noexcept = 0;
  virtual std::size_t threads() const noexcept = 0;

  /// How many threads should share work that takes as long as `cost` multiply-adds of bytes. Handing over a task, and
  /// the memory that it touches, takes microseconds.
  std::size_t threads_for(double cost) const noexcept {
    constexpr double least_share = 6e5;
    return static_cast<std::size_t>(std::clamp(cost / least_share, 1.0, static_cast<double>(threads())));
  }

  /// Has a plain input converted to `type` before the step sees it; `input(index)` tells the new type.
  virtual void read_as(std::size_t index, dtype type) = 0;

  template <class T>
  scratch<T> reserve(std::size_t count) {
    detail::require_memory(count, sizeof(T), "its working memory");
    return {reserve_scratch_bytes(count * sizeof(T)), count, 0};
  }

  /// `count` objects for each thread.
  template <class T>
  scratch<T> reserve_per_worker(std::size_t count) {
    detail::require_memory(count, sizeof(T) * threads(), "its working memory");
    const std::size_t stride = detail::round_up(count * sizeof(T), detail::arena_alignment);
    return {reserve_scratch_bytes(stride * threads()), count, stride};
  }

  template <class T>
  state<T> reserve_state(std::size_t count) {
    detail::require_memory(count, sizeof(T), "its state");
    return {reserve_state_bytes(count * sizeof(T)), count};
  }

  /// What `make()` returns, made once for all the plans of a session: packed weights, mostly. `key` must tell apart
  /// everything that the result depends on but the node, its stored constants and the plan's options.
  template <class Make>
  auto memoize(std::string_view key, const Make& make) {
    using result = const std::invoke_result_t<Make>;
    const auto make_shared = [&]() -> std::shared_ptr<const void> { return std::make_shared<result>(make()); };
    return std::static_pointer_cast<result>(memoize_erased(key, make_shared));
  }

  /// The step of a node whose output 0 has the very bytes of input 0. It costs nothing.
  virtual step view() = 0;

  /// The step of a node that can compute any run of its output alone. The planner spreads it over threads, or fuses
  /// it into the node that writes an input of the same shape and element size.
  virtual step elementwise(block_step compute) = 0;

  /// Promises that the step calls `frame::finish_block`, so that elementwise nodes may be fused into it.
  virtual void accept_epilogue() = 0;

  /// Asks for an input to be computed straight into output 0, `offset` bytes in. The step compares addresses to see
  /// whether it was.
  virtual void place_input(std::size_t index, std::size_t offset) = 0;

  /// Names the chosen kernel in profiles.
  virtual void name_kernel(std::string_view name) = 0;

  // The rest is for the library's own operators.

  /// The step of a node that can compute any rows of its output alone. The planner spreads them over threads, and
  /// chains the node to the one that writes its input 0, if that is of this kind too.
  virtual step by_rows(detail::row_work work) = 0;

  /// Says that the step has taken all that it needs of a constant input, and will not look at it.
  virtual void release_input(std::size_t index) = 0;

  /// Says that the step only copies this view of input 0, so that a reader may do without it.
  virtual void offer_view(const detail::strided_view& source) = 0;

  /// The offered views through which an input came, and which nothing else reads. The latest is first.
  virtual std::vector<detail::strided_view> views_before(std::size_t index) const = 0;

  /// Drops the copies of the first `count` of those. The step finds what they were taken from, in the input's place.
  virtual void skip_views(std::size_t index, std::size_t count) = 0;

 private:
  virtual std::size_t reserve_scratch_bytes(std::size_t bytes) = 0;
  virtual std::size_t reserve_state_bytes(std::size_t bytes) = 0;
  virtual std::shared_ptr<const void> memoize_erased(std::string_view key,
                                                     function_ref<std::shared_ptr<const void>()> make) = 0;
};

}  // namespace requant
