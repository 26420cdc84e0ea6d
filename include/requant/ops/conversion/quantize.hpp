// Into codes, between codes and out of them. The scales are those of the values on either side.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <requant/core/wide_math.hpp>
#include <requant/graph/operator.hpp>
#include <requant/kernels/code_functions.hpp>
#include <requant/kernels/table/conversion.hpp>
#include <requant/kernels/table/wide.hpp>
#include <requant/ops/conversion/family.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant {
namespace detail {

/// Calls `convert(run, map, first, count)` for each run of elements that share a scale.
template <class Convert>
step conversion_step(plan_context& context, const operand& codes, Convert convert) {
  if (codes.quantized->is_per_tensor()) {
    return context.elementwise([convert, map = codes.map()](const frame& run, std::size_t first, std::size_t count) {
      convert(run, map, first, count);
    });
  }
  return [convert, codes](const frame& run) {
    for_each_run(*codes.quantized, codes.extents,
                 [&](const affine& map, std::size_t first, std::size_t count) { convert(run, map, first, count); });
  };
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<quantize, Lazy> : quantize {
  static constexpr trait traits = trait::elementwise | trait::quantizes;
  using signatures =
      forms<signature<float, qint<8>>, signature<float, quint<8>>, signature<float, qint<16>>,
            signature<float, quint<16>>, signature<std::int64_t, centered>, signature<wide_real, any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, dtype::uint8, context.input(0).extents); }

  step prepare(float_form auto, plan_context& context) const {
    const auto kernel = detail::kernels_for<detail::quantize_kernels>(context.instruction_set()).quantize;
    const dtype type = context.output(0).type;
    const code_range codes = context.output(0).quantized->codes;
    const auto convert = [=](const frame& run, affine map, std::size_t first, std::size_t count) {
      kernel(run.input<float>(0).data() + first, map, codes, detail::code_target{type, run.output(0).data()} + first,
             count);
    };
    return detail::conversion_step(context, context.output(0), convert);
  }

  step prepare(wide_form auto, plan_context& context) const {
    const operand& y = context.output(0);
    detail::require(size_of(y.type) <= 2, "expected codes of 8 or 16 bits but found ", y.type);
    const auto kernel = detail::kernels_for<detail::wide_kernels>(context.instruction_set()).quantize;
    const wide_real steps_in_one = 1 / wide_real(y.map().scale);
    const detail::output_codes codes{y.map().zero_point, y.quantized->codes};
    return context.elementwise([=, type = y.type](const frame& run, std::size_t first, std::size_t count) {
      kernel(run.input<wide_real>(0).data() + first, steps_in_one, codes,
             detail::code_target{type, run.output(0).data()} + first, count);
    });
  }

  step prepare(integer_form auto, plan_context& context) const {
    return [to_steps = functions::integer_to_steps(context.output(0).map())](const frame& run) {
      std::ranges::transform(run.input<std::int64_t>(0), run.output<std::int32_t>(0).begin(), to_steps);
    };
  }
};

template <class Lazy>
struct definition<dequantize, Lazy> : dequantize {
  static constexpr trait traits = trait::elementwise | trait::dequantizes;
  using signatures =
      forms<signature<qint<8>, float>, signature<quint<8>, float>, signature<qint<16>, float>,
            signature<quint<16>, float>, signature<qint<32>, float>, signature<qint<48>, float>,
            signature<qint<8>, wide_real>, signature<quint<8>, wide_real>, signature<qint<16>, wide_real>,
            signature<quint<16>, wide_real>, signature<centered, wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const {
    const dtype type = detail::dtype_numbered(to);
    detail::require(is_floating(type) || type == dtype::wide, "attribute 'to' names no float type");
    context.set_output(0, type, context.input(0).extents);
  }

  step prepare(signature<centered, wide_real>, plan_context& context) const {
    return [scale = wide_real(context.input(0).map().scale)](const frame& run) {
      std::ranges::transform(run.input<std::int32_t>(0), run.output<wide_real>(0).begin(),
                             [&](std::int32_t steps) { return steps * scale; });
    };
  }

  template <quantized_type In>
  step prepare(signature<In, wide_real>, plan_context& context) const {
    const auto kernel = detail::kernels_for<detail::wide_kernels>(context.instruction_set()).dequantize;
    const affine map = context.input(0).map();
    return context.elementwise(
        [=, scale = wide_real(map.scale)](const frame& run, std::size_t first, std::size_t count) {
          kernel(detail::source_of(run.input<storage_t<In>>(0)) + first, map.zero_point, scale,
                 run.output<wide_real>(0).data() + first, count);
        });
  }

  step prepare(auto, plan_context& context) const {
    const auto kernel = detail::kernels_for<detail::dequantize_kernels>(context.instruction_set()).dequantize;
    const dtype type = context.input(0).type;
    const auto convert = [=](const frame& run, affine map, std::size_t first, std::size_t count) {
      kernel(detail::code_source{type, run.input(0).data()} + first, map, run.output<float>(0).data() + first, count);
    };
    return detail::conversion_step(context, context.input(0), convert);
  }
};

template <class Lazy>
struct definition<requantize, Lazy> : requantize {
  static constexpr trait traits = trait::elementwise;
  using signatures = forms<signature<qint<8>, any_quantized>, signature<quint<8>, any_quantized>,
                           signature<qint<16>, any_quantized>, signature<quint<16>, any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  step prepare(auto, plan_context& context) const {
    const operand& x = context.input(0);
    const operand& y = context.output(0);
    if (x.quantized == y.quantized) return context.view();
    const std::int32_t zero_point = x.map().zero_point;
    const detail::arithmetic_rules rules = detail::rules_of(context.arithmetic());
    const multiplier scale = rules.from_ratio(static_cast<double>(x.map().scale) / y.map().scale);
    const detail::output_codes codes{y.map().zero_point, y.quantized->codes};
    const auto kernel = detail::kernels_for<detail::requantize_kernels>(context.instruction_set()).requantize;
    return context.elementwise([=, from = x.type, to = y.type](const frame& run, std::size_t first, std::size_t count) {
      kernel(detail::code_source{from, run.input(0).data()} + first, zero_point, scale, rules.rounds, codes,
             detail::code_target{to, run.output(0).data()} + first, count);
    });
  }
};

}  // namespace ops
}  // namespace requant
