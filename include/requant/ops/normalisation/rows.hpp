// What the operators that work row by row share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/kernels/code_blocks.hpp>
#include <requant/ops/movement/data_mover.hpp>
#include <requant/quant/encoding.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// How many rows make a task that is worth handing to a thread.
inline std::size_t rows_per_task(std::size_t length) noexcept { return ceil_div<std::size_t>(1 << 14, length); }

/// The encoding of an activation, which must be per tensor, at most 16 bits wide, and able to hold zero.
inline encoding encoding_of(const operand& subject) {
  const affine& map = subject.map();
  require(size_of(subject.type) <= 2, "expected codes of up to 16 bits but found ", subject.type);
  require(subject.quantized->codes.contains(map.zero_point), "the zero point ", map.zero_point, " is not a code");
  return {map, subject.quantized->codes};
}

template <class Arch>
block_reader<Arch> reader_of(const operand& subject) {
  return {subject.type, encoding_of(subject).map.zero_point};
}

template <class Arch>
block_writer<Arch> writer_of(const operand& subject) {
  const encoding out = encoding_of(subject);
  return {subject.type, {out.map.zero_point, out.codes}};
}

/// The real numbers that a constant input stands for, which must be finite.
inline tensor real_constant(shape_context& context, std::size_t index) {
  const std::optional<quantization>& quantized = context.input(index).quantized;
  const tensor& stored = context.constant(index);
  tensor reals = quantized ? dequantize_tensor(stored, *quantized) : converted(stored, dtype::float32);
  require(std::ranges::all_of(reals.values<float>(), [](float real) { return std::isfinite(real); }), "input ", index,
          " is not finite");
  return reals;
}

inline bool is_variable(const quantize_context& context, std::size_t index) {
  return context.is_real_input(index) && !context.input(index).constant;
}

/// Gives a small constant, if it is present, enough bits not to show in a 16-bit output.
inline void quantize_finely(quantize_context& context, std::size_t index) {
  if (!context.is_real_input(index) || context.input(index).quantized) return;
  constexpr scheme fine{.bits = 24};
  const quantization quantized{{fine.fit(context.range(context.input(index)))}, fine.codes()};
  context.set_constant(index, quantize_tensor(*context.input(index).constant, quantized), quantized);
}

/// An input as a dense array of a view's shape: the input itself if it lies so, and otherwise a copy in scratch.
class dense_input {
 public:
  dense_input(plan_context& context, std::size_t index, const strided_view& wanted) : index_(index) {
    if (wanted.is_dense()) return;
    const dtype type = context.input(index).type;
    copy_.emplace(type, wanted, strided_view::of(wanted.extents));
    area_ = context.reserve<std::byte>(element_count(wanted.extents) * size_of(type));
  }

  const std::byte* fetch(const frame& run) const noexcept {
    if (!copy_) return run.input(index_).data();
    (*copy_)(run.input(index_), run.get(area_));
    return run.get(area_).data();
  }

 private:
  std::size_t index_;
  std::optional<view_copy> copy_;
  scratch<std::byte> area_;
};

/// Refuses an input that does not broadcast to the shape of input 0.
inline void require_broadcasts(const shape_context& context, std::size_t index, std::string_view role) {
  const shape& extents = context.input(index).extents;
  const shape& wanted = context.input(0).extents;
  require(within(role, [&] { return broadcast(extents, wanted); }) == wanted, role, ": the shape ", extents,
          " does not broadcast to ", wanted);
}

}  // namespace requant::detail::inline REQUANT_TARGET
