// Changes of element type that keep the numbers.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/convert.hpp>
#include <requant/graph/operator.hpp>
#include <requant/kernels/code_functions.hpp>
#include <requant/ops/conversion/family.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/qdq/codes.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<identity, Lazy> : identity {
  static constexpr trait traits = trait::elementwise | trait::reshapes | trait::keeps_rank;
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  step prepare(auto, plan_context& context) const { return context.view(); }
};

template <class Lazy>
struct definition<cast, Lazy> : cast {
  static constexpr trait traits = trait::elementwise | trait::rearranges | trait::keeps_rank;
  using signatures = forms<signature<centered, any_type>, signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const {
    context.set_output(0, detail::dtype_numbered(to), context.input(0).extents);
  }

  /// Integers of up to 16 bits become codes of scale 1 as they are, so that they stay exact.
  void quantize(quantize_context& context) const {
    const dtype from = context.input(0).type;
    if (context.is_real_input(0)) {
      const quantization source = context.quantize_input(0);
      if (!context.is_real_output(0)) return;
      context.set_output(0, source);
      context.become(identity::name, {});
    } else if (size_of(from) <= 2) {
      context.set_output(0, {{affine{}}, detail::codes_in(from)});
      context.become(identity::name, {});
    } else {
      quantization result = context.calibrated(0);
      if (result.per_tensor().scale < 1) result.maps.front().scale = 1;
      context.set_output(0, result);
      context.become(ops::quantize::name, {});
    }
  }

  template <class Signature>
  step prepare(Signature, plan_context& context) const {
    const dtype target = context.output(0).type;
    if constexpr (quantized_form<Signature>) {
      return truncate_codes(context.input(0).map(), target);
    } else {
      const dtype source = context.input(0).type;
      if (source == target) return context.view();
      return context.elementwise([source, target](const frame& run, std::size_t first, std::size_t count) {
        detail::convert_elements(source, run.input(0).data() + first * size_of(source), target,
                                 run.output(0).data() + first * size_of(target), count);
      });
    }
  }

 private:
  static step truncate_codes(const affine& map, dtype target) {
    detail::require(multiplier::nearest(map.scale).shift >= 0, "the input's scale is too large");
    return detail::visit_dtype(target, [&]<class T>(std::type_identity<T>) -> step {
      if constexpr (std::integral<T>) {
        return [truncate = functions::steps_to_integer<T>(map)](const frame& run) {
          std::ranges::transform(run.input<std::int32_t>(0), run.output<T>(0).begin(), truncate);
        };
      } else {
        detail::fail("codes become floats through Dequantize");
      }
    });
  }
};

}  // namespace requant::ops
