// Broadcasting for elementwise operators. A smaller operand is spelt out a block at a time, so that the loops which do
// the arithmetic only ever see operands of one length.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/graph/shared_function.hpp>
#include <requant/kernels/table/bytes.hpp>

namespace requant::detail {

/// Reads any run of an input as if it had the output's shape.
class broadcast_reader {
 public:
  REQUANT_LAZY broadcast_reader(const plan_context& context, std::size_t input)
      : repeat_(kernels_for<repeat_kernels>(context.instruction_set()).repeat),
        width_(size_of(context.input(input).type)) {
    const shape& output = context.output(0).extents;
    const shape extents = with_rank(context.input(input).extents, output.size());
    level inner;
    for (std::size_t axis = output.size(); axis-- > 0;) {
      if (output[axis] == 1) continue;
      inner.repeats = extents[axis] == 1;
      if (levels_.empty() || levels_.back().repeats != inner.repeats) levels_.push_back(inner);
      inner.output_step *= static_cast<std::size_t>(output[axis]);
      inner.source_step *= static_cast<std::size_t>(extents[axis]);
    }
  }

  REQUANT_LAZY bool has_output_shape() const noexcept { return std::ranges::none_of(levels_, &level::repeats); }

  /// Where elements [first, first + count) lie: in `source` itself, or else in `buffer`, which it fills.
  REQUANT_LAZY const std::byte* read(const std::byte* source, std::size_t first, std::size_t count,
                                     std::byte* buffer) const noexcept {
    if (has_output_shape()) return source + first * width_;
    expand(levels_.size() - 1, source, first, count, buffer);
    return buffer;
  }

 private:
  /// Neighbouring axes along which the operand is all dense or all repeated. Steps are in elements.
  struct level {
    bool repeats = false;
    std::size_t output_step = 1;
    std::size_t source_step = 1;
  };

  REQUANT_LAZY void expand(std::size_t depth, const std::byte* source, std::size_t first, std::size_t count,
                           std::byte* target) const noexcept {
    const level& here = levels_[depth];
    if (depth == 0) {
      if (here.repeats) return repeat_(source, width_, count, target);
      std::memcpy(target, source + first * width_, count * width_);
      return;
    }
    const std::size_t distinct = here.repeats ? std::min(count, here.output_step) : count;
    for (std::size_t done = 0; done < distinct;) {
      const std::size_t index = here.repeats ? 0 : (first + done) / here.output_step;
      const std::size_t offset = (first + done) % here.output_step;
      const std::size_t length = std::min(distinct - done, here.output_step - offset);
      expand(depth - 1, source + index * here.source_step * width_, offset, length, target + done * width_);
      done += length;
    }
    // The rest repeats the first period, which doubles with each copy.
    for (std::size_t done = distinct; done < count; done *= 2) {
      std::memcpy(target + done * width_, target, std::min(done, count - done) * width_);
    }
  }

  decltype(repeat_kernels::repeat) repeat_;
  std::size_t width_;
  std::vector<level> levels_;  ///< innermost first
};

/// Computes `count` results from `count` elements of each operand.
using binary_kernel = shared_function<void(const std::byte* a, const std::byte* b, std::byte* y, std::size_t count)>;

/// Runs `kernel` over inputs 0 and 1, broadcast to the output's shape.
REQUANT_LAZY block_step broadcasting(const plan_context& context, binary_kernel kernel) {
  static constexpr std::size_t buffer_bytes = 4096;
  const operand& output = context.output(0);
  const broadcast_reader a(context, 0);
  const broadcast_reader b(context, 1);
  const std::size_t widest = std::max(size_of(context.input(0).type), size_of(context.input(1).type));
  const std::size_t block = a.has_output_shape() && b.has_output_shape() ? output.size() : buffer_bytes / widest;

  return [a, b, block, width = size_of(output.type), kernel = std::move(kernel)](const frame& run, std::size_t first,
                                                                                 std::size_t count) {
    alignas(arena_alignment) std::array<std::byte, buffer_bytes> a_buffer;
    alignas(arena_alignment) std::array<std::byte, buffer_bytes> b_buffer;
    for (const std::size_t end = first + count; first < end; first += block) {
      const std::size_t length = std::min(block, end - first);
      kernel(a.read(run.input(0).data(), first, length, a_buffer.data()),
             b.read(run.input(1).data(), first, length, b_buffer.data()), run.output(0).data() + first * width, length);
    }
  };
}

}  // namespace requant::detail
