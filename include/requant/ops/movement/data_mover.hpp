// What the operators that move elements, and never look at them, have in common.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/convert.hpp>
#include <requant/graph/operator.hpp>
#include <requant/kernels/table/bytes.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/ops/movement/merged_copy.hpp>
#include <requant/ops/operand_checks.hpp>

namespace requant::detail {

/// One form serves every type, by element size, and codes keep their meaning.
struct data_mover {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;
};

/// A copy between two views with the same extents.
class view_copy {
 public:
  REQUANT_LAZY view_copy(const plan_context& context, dtype type, const strided_view& from, const strided_view& to)
      : copy_(kernels_for<copy_kernels>(context.instruction_set()).loops, size_of(type), from.extents, from.strides,
              to.strides) {
    if (std::ranges::count(from.extents, 0) > 0) return;
    from_offset_ = static_cast<std::size_t>(from.first) * size_of(type);
    to_offset_ = static_cast<std::size_t>(to.first) * size_of(type);
  }

  void operator()(std::span<const std::byte> from, std::span<std::byte> to) const noexcept {
    copy_(from.data() + from_offset_, to.data() + to_offset_);
  }

 private:
  copy_plan copy_;
  std::size_t from_offset_ = 0;
  std::size_t to_offset_ = 0;
};

/// The step that writes a view of input 0 to output 0. It is free if the view moves nothing.
REQUANT_LAZY step copy_view(plan_context& context, const strided_view& source) {
  if (source.is_dense() && context.output(0).size() == context.input(0).size()) return context.view();
  const auto [from, to] = merge_earlier_copies(context, 0, {{source, strided_view::of(source.extents)}}).front();
  context.offer_view(from);
  return [copy = view_copy(context, context.input(0).type, from, to)](const frame& run) {
    copy(run.input(0), run.output(0));
  };
}

/// The bytes of one element.
class element_bytes {
 public:
  REQUANT_LAZY element_bytes(dtype from, const std::byte* source, dtype type) noexcept : size_(size_of(type)) {
    convert_elements(from, source, type, bytes_.data(), 1);
  }

  /// The element of `subject` that stands for 0.
  REQUANT_LAZY static element_bytes zero_of(const operand& subject) {
    const std::int64_t code = subject.quantized ? subject.map().zero_point : 0;
    return {dtype::int64, reinterpret_cast<const std::byte*>(&code), subject.type};
  }

  /// Doubles the filled part until it covers `target`.
  REQUANT_LAZY void fill(std::span<std::byte> target) const noexcept {
    if (target.empty()) return;
    std::memcpy(target.data(), bytes_.data(), size_);
    for (std::size_t filled = size_; filled < target.size(); filled *= 2) {
      std::memcpy(&target[filled], target.data(), std::min(filled, target.size() - filled));
    }
  }

 private:
  alignas(std::int64_t) std::array<std::byte, sizeof(std::int64_t)> bytes_{};
  std::size_t size_;
};

/// Refuses an input whose elements cannot be copied among those of input 0.
REQUANT_LAZY void require_same_codes(shape_context& context, std::size_t index) {
  const operand& first = context.input(0);
  const operand& other = context.input(index);
  require(other.type == first.type, "input ", index, " is ", other.type, " but input 0 is ", first.type);
  require(
      other.quantized.has_value() == first.quantized.has_value() && (!first.quantized || other.map() == first.map()),
      "inputs 0 and ", index, " are quantized differently");
}

/// Whether a number in `range` is at most half a step from a code.
REQUANT_LAZY bool covers(const quantization& quantized, real_range range) {
  const affine& map = quantized.per_tensor();
  return map.dequantize(quantized.codes.min) - map.scale / 2 <= range.min &&
         range.max <= map.dequantize(quantized.codes.max) + map.scale / 2;
}

/// The quantize rule of an output made of the elements of several inputs. If those already share their codes, and any
/// constants among them fit, nothing is rescaled. Otherwise all are brought to the output's calibrated range.
REQUANT_LAZY void quantize_joined(quantize_context& context, const std::vector<std::size_t>& parts) {
  const auto is_quantized = [&](std::size_t index) { return context.input(index).quantized.has_value(); };
  const auto first_quantized = std::ranges::find_if(parts, is_quantized);
  std::optional<quantization> joined;
  if (first_quantized != parts.end()) {
    const quantization& shared = *context.input(*first_quantized).quantized;
    const auto fits = [&](std::size_t index) {
      const value& part = context.input(index);
      return part.quantized ? *part.quantized == shared : covers(shared, context.range(part));
    };
    if (shared.is_per_tensor() && std::ranges::all_of(parts, fits)) joined = shared;
  }
  if (!joined) joined = context.calibrated(0);
  for (const std::size_t index : parts) {
    context.convert_input(index, *joined);
  }
  context.set_output(0, *joined);
}

}  // namespace requant::detail
