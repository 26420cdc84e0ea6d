// What all operators on two broadcast operands share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include <requant/core/wide_math.hpp>
#include <requant/graph/operator.hpp>
#include <requant/kernels/table/elementwise.hpp>
#include <requant/kernels/table/wide.hpp>
#include <requant/ops/arithmetic/broadcast.hpp>
#include <requant/ops/real_operands.hpp>

namespace requant::detail {

struct binary_operator {
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int64_t>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  REQUANT_LAZY bool permute(layout_context& context) const {
    context.permute_all_inputs();
    return true;
  }

  REQUANT_LAZY void infer(shape_context& context) const {
    const operand& a = context.input(0);
    const operand& b = context.input(1);
    const bool are_codes = a.quantized && b.quantized;
    require(are_codes || (a.type == b.type && !a.quantized && !b.quantized), "the inputs must have one type, but are ",
            a.quantized ? "quantized " : "", a.type, " and ", b.quantized ? "quantized " : "", b.type);
    context.set_output(0, a.type, broadcast(a.extents, b.extents));
  }

  /// Unless a target's types rule it out, a constant gets 15 bits: one scale has to serve all its channels, and its
  /// product with any 16-bit code still fits 32 bits.
  REQUANT_LAZY void quantize(quantize_context& context) const {
    const int constant_bits = context.arithmetic() == arithmetic_kind::exact ? 15 : 0;
    context.quantize_input(0, constant_bits);
    context.quantize_input(1, constant_bits);
    context.set_output(0, context.calibrated(0));
  }
};

/// For the operators whose result, if it is to wrap, depends on the signedness of 64-bit integers.
using ordered_forms = forms<signature<any_quantized>, signature<float>, signature<std::uint64_t>,
                            signature<std::int64_t>, signature<wide_real>>;

/// The step y = function(a, b), on elements as they are stored.
template <class A, class B = A, class Function>
block_step each_pair(const plan_context& context, Function function) {
  return broadcasting(context, [function](const std::byte* a, const std::byte* b, std::byte* y, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      reinterpret_cast<A*>(y)[i] = function(reinterpret_cast<const A*>(a)[i], reinterpret_cast<const B*>(b)[i]);
    }
  });
}

/// The step y = function(a, b) on wide numbers.
template <class Function>
step each_wide_pair(plan_context& context, Function function) {
  require(context.input(1).type == dtype::wide, "input 1 is ", context.input(1).type, " but input 0 is wide");
  return context.elementwise(each_pair<wide_real>(context, function));
}

/// The step y = clamp(kernel(a, b)) on wide numbers.
REQUANT_LAZY step each_wide_block(plan_context& context, wide_pair_kernel wide_kernels::* entry, float_clamp limits) {
  require(context.input(1).type == dtype::wide, "input 1 is ", context.input(1).type, " but input 0 is wide");
  const wide_pair_kernel kernel = kernels_for<wide_kernels>(context.instruction_set()).*entry;
  const wide_real low = limits.min;
  const wide_real high = limits.max;
  const bool clamps = low > -wide_real::greatest() || high < wide_real::greatest();
  return context.elementwise(
      broadcasting(context, [=](const std::byte* a, const std::byte* b, std::byte* y, std::size_t count) {
        auto* results = reinterpret_cast<wide_real*>(y);
        kernel(reinterpret_cast<const wide_real*>(a), reinterpret_cast<const wide_real*>(b), results, count);
        for (std::size_t i = 0; clamps && i < count; ++i) {
          results[i] = std::clamp(results[i], low, high);
        }
      }));
}

/// The float step y = clamp(kernel(a, b)).
REQUANT_LAZY block_step each_float_pair(const plan_context& context, float_pair_kernel float_binary_kernels::* entry,
                                        float_clamp limits = {}) {
  const float_pair_kernel kernel = kernels_for<float_binary_kernels>(context.instruction_set()).*entry;
  return broadcasting(context, [=](const std::byte* a, const std::byte* b, std::byte* y, std::size_t count) {
    kernel(reinterpret_cast<const float*>(a), reinterpret_cast<const float*>(b), reinterpret_cast<float*>(y), count,
           limits);
  });
}

/// The encodings of a quantized node's operands.
struct binary_encodings {
  encoding a;
  encoding b;
  encoding y;

  REQUANT_LAZY explicit binary_encodings(const plan_context& context)
      : a(narrow_encoding_of(context.input(0))),
        b(narrow_encoding_of(context.input(1))),
        y(narrow_encoding_of(context.output(0))) {}

  binary_codes codes() const noexcept { return {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}}; }
};

/// The quantized step that calls `kernel(a, b, y, count)` with a `code_source` for each input and a `code_target`.
template <class Kernel>
step each_code_block(plan_context& context, Kernel kernel) {
  const dtype a_type = context.input(0).type;
  const dtype b_type = context.input(1).type;
  const dtype y_type = context.output(0).type;
  return context.elementwise(
      broadcasting(context, [=](const std::byte* a, const std::byte* b, std::byte* y, std::size_t count) {
        kernel(code_source{a_type, a}, code_source{b_type, b}, code_target{y_type, y}, count);
      }));
}

/// The quantized step that gives `combine` blocks of both operands, less their zero points, as a `block_combiner`.
template <class Combine>
step each_widened_block(plan_context& context, Combine combine) {
  const binary_codes codes = binary_encodings(context).codes();
  const auto kernel = kernels_for<binary_kernels>(context.instruction_set()).combine;
  return each_code_block(context, [=](code_source a, code_source b, code_target y, std::size_t count) {
    kernel(a, b, codes, y, count, combine);
  });
}

/// The quantized step y = function(a, b) on one pair at a time, all three less their zero points.
template <class Function>
step each_code_pair(plan_context& context, Function function) {
  return each_widened_block(context, [function](std::span<std::int32_t> left, std::span<std::int32_t> right) {
    for (std::size_t i = 0; i < left.size(); ++i) {
      left[i] = saturate<qint<31>>(function(left[i], right[i]));
    }
  });
}

}  // namespace requant::detail
