// Into codes, between codes and out of them. The scales are those of the values on either side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <requant/graph/operator.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/kernels/requantize.hpp>
#include <requant/ops/conversion/family.hpp>

namespace requant {
namespace detail {

/// The step that rescales `In` to `Out`, in the plan's arithmetic.
template <class In, class Out>
step rescale_step(plan_context& context, affine from) {
  const arithmetic_rules rules = rules_of(context.arithmetic());
  const affine to = context.output(0).map();
  const multiplier scale = rules.from_ratio(static_cast<double>(from.scale) / to.scale);
  const output_codes codes{to.zero_point, context.output(0).quantized->codes};

  // Only the default rounding is worth vector code for every pair of types.
  auto kernel = visit_isa(context.instruction_set(),
                          []<class Arch>(Arch) { return &rescale_all<arithmetic::exact::rounds, Arch, In, Out>; });
  if (rules.rounds != arithmetic::exact::rounds) kernel = nullptr;
  return context.elementwise([=, mode = rules.rounds](const frame& run, std::size_t first, std::size_t count) {
    const In* x = run.input<In>(0).data() + first;
    Out* y = run.output<Out>(0).data() + first;
    if (kernel != nullptr) return kernel(x, from.zero_point, scale, codes, y, count);
    for (std::size_t i = 0; i < count; ++i) {
      y[i] = codes.encode<Out>(rescale(x[i] - from.zero_point, scale, mode));
    }
  });
}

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
  using signatures = forms<signature<float, qint<8>>, signature<float, quint<8>>, signature<float, qint<16>>,
                           signature<float, quint<16>>, signature<std::int64_t, centered>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, dtype::uint8, context.input(0).extents); }

  template <quantized_type Out>
  step prepare(signature<float, Out>, plan_context& context) const {
    const auto kernel =
        detail::visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &kernels::quantize<Out, Arch>; });
    const code_range codes = context.output(0).quantized->codes;
    return detail::conversion_step(context, context.output(0),
                                   [=](const frame& run, affine map, std::size_t first, std::size_t count) {
                                     kernel(run.input<float>(0).subspan(first, count), map,
                                            run.output<storage_t<Out>>(0).subspan(first, count), codes);
                                   });
  }

  step prepare(integer_form auto, plan_context& context) const {
    const multiplier scale = multiplier::nearest(1.0 / context.output(0).map().scale);
    return [scale](const frame& run) {
      std::ranges::transform(run.input<std::int64_t>(0), run.output<std::int32_t>(0).begin(), [&](std::int64_t x) {
        return saturate<qint<32>>(detail::rescale(saturate<qint<48>>(x), scale, arithmetic::exact::rounds));
      });
    };
  }
};

template <class Lazy>
struct definition<dequantize, Lazy> : dequantize {
  static constexpr trait traits = trait::elementwise | trait::dequantizes;
  using signatures = forms<signature<qint<8>, float>, signature<quint<8>, float>, signature<qint<16>, float>,
                           signature<quint<16>, float>, signature<qint<32>, float>, signature<qint<48>, float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const {
    detail::require(to >= 0 && to <= static_cast<std::int64_t>(dtype::bfloat16), "attribute 'to' names no float type");
    context.set_output(0, static_cast<dtype>(to), context.input(0).extents);
  }

  template <quantized_integer In>
  step prepare(signature<In, float>, plan_context& context) const {
    const auto kernel =
        detail::visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &kernels::dequantize<In, Arch>; });
    return detail::conversion_step(
        context, context.input(0), [=](const frame& run, affine map, std::size_t first, std::size_t count) {
          kernel(run.input<storage_t<In>>(0).subspan(first, count), map, run.output<float>(0).subspan(first, count));
        });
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

  template <quantized_type In>
  step prepare(signature<In, any_quantized>, plan_context& context) const {
    if (context.input(0).quantized == context.output(0).quantized) return context.view();
    return detail::visit_quantized(context.output(0).type, [&]<class Out>(Out) {
      return detail::rescale_step<storage_t<In>, storage_t<Out>>(context, context.input(0).map());
    });
  }
};

}  // namespace ops
}  // namespace requant
