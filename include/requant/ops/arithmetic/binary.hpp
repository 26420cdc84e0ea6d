// What all operators on two broadcast operands share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include <requant/graph/operator.hpp>
#include <requant/kernels/block_stages.hpp>
#include <requant/ops/arithmetic/broadcast.hpp>
#include <requant/ops/real_operands.hpp>
#include <requant/simd/float_lanes.hpp>

namespace requant::detail {

struct binary_operator {
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  bool permute(layout_context& context) const {
    context.permute_all_inputs();
    return true;
  }

  void infer(shape_context& context) const {
    const operand& a = context.input(0);
    const operand& b = context.input(1);
    const bool are_codes = a.quantized && b.quantized;
    require(are_codes || (a.type == b.type && !a.quantized && !b.quantized), "the inputs must have one type, but are ",
            a.quantized ? "quantized " : "", a.type, " and ", b.quantized ? "quantized " : "", b.type);
    context.set_output(0, a.type, broadcast(a.extents, b.extents));
  }

  /// Unless a target's types rule it out, a constant gets 15 bits: one scale has to serve all its channels, and its
  /// product with any 16-bit code still fits 32 bits.
  void quantize(quantize_context& context) const {
    const int constant_bits = context.arithmetic() == arithmetic_kind::exact ? 15 : 0;
    context.quantize_input(0, constant_bits);
    context.quantize_input(1, constant_bits);
    context.set_output(0, context.calibrated(0));
  }
};

/// For the operators whose result, if it is to wrap, depends on the signedness of 64-bit integers.
using ordered_forms =
    forms<signature<any_quantized>, signature<float>, signature<std::uint64_t>, signature<std::int64_t>>;

/// The step y = function(a, b), on elements as they are stored.
template <class A, class B = A, class Function>
block_step each_pair(const plan_context& context, Function function) {
  return broadcasting(context, [function](const std::byte* a, const std::byte* b, std::byte* y, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      reinterpret_cast<A*>(y)[i] = function(reinterpret_cast<const A*>(a)[i], reinterpret_cast<const B*>(b)[i]);
    }
  });
}

template <architecture Arch, class Function>
std::size_t map_float_lanes(const float* a, const float* b, float* y, std::size_t count, Function function, float min,
                            float max) noexcept {
  using lanes = float_lanes<Arch>;
  std::size_t done = 0;
  for (; done + lanes::count <= count; done += lanes::count) {
    lanes::store(y + done, lanes::clamp(function(lanes::load(a + done), lanes::load(b + done)), min, max));
  }
  return done;
}

/// The float step y = clamp(function(a, b)), for a function that takes batches too.
template <class Function>
block_step each_float_pair(const plan_context& context, Function function,
                           float min = -std::numeric_limits<float>::infinity(),
                           float max = std::numeric_limits<float>::infinity()) {
  const auto map_lanes =
      visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &map_float_lanes<Arch, Function>; });
  return broadcasting(context, [=](const std::byte* left, const std::byte* right, std::byte* out, std::size_t count) {
    const auto* a = reinterpret_cast<const float*>(left);
    const auto* b = reinterpret_cast<const float*>(right);
    auto* y = reinterpret_cast<float*>(out);
    const std::size_t done = map_lanes(a, b, y, count, function, min, max);
    map_float_lanes<scalar>(a + done, b + done, y + done, count - done, function, min, max);
  });
}

/// The encodings of a quantized node's operands.
struct binary_encodings {
  encoding a;
  encoding b;
  encoding y;

  explicit binary_encodings(const plan_context& context)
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

/// The quantized step y = function(a, b) on one pair at a time, all three less their zero points.
template <class Function>
step each_code_pair(plan_context& context, Function function) {
  const binary_codes codes = binary_encodings(context).codes();
  const auto combine = [function](std::span<std::int32_t> left, std::span<std::int32_t> right) {
    for (std::size_t i = 0; i < left.size(); ++i) {
      left[i] = saturate<qint<31>>(function(left[i], right[i]));
    }
  };
  const isa set = context.instruction_set();
  return each_code_block(context, [=](code_source a, code_source b, code_target y, std::size_t count) {
    visit_isa(set, [&]<class Arch>(Arch) { combine_blocks<Arch>(a, b, codes, y, count, combine); });
  });
}

}  // namespace requant::detail
