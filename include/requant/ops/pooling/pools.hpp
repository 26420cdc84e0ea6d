// Max and average pooling of x[N, spatial..., C], over a sliding window or over all pixels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include <requant/graph/graph.hpp>
#include <requant/kernels/table/conversion.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/pooling/family.hpp>
#include <requant/ops/pooling/pool_steps.hpp>
#include <requant/ops/position_order.hpp>
#include <requant/ops/terms.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

template <class Operator>
struct window_pool : Operator {
  placed_window placed(const shape_context& context) const {
    return this->place(context.input(0).extents, this->kernel_shape, this->ceil_mode);
  }

  pooling_shape geometry(const shape_context& context) const {
    const shape& x = context.input(0).extents;
    return {static_cast<std::size_t>(x.front()), placed(context).space, static_cast<std::size_t>(x.back())};
  }

  void infer(shape_context& context) const {
    constexpr std::size_t most_taps = std::size_t{1} << 30;
    const placed_window laid = placed(context);
    require(laid.space.taps() <= most_taps, "attribute 'kernel_shape' is past the limit of ", most_taps, " taps");
    require_outputs(context, 1);
    context.set_output(0, context.input(0).type, laid.output);
  }

  double terms(operand_shapes) const { return window_terms(this->kernel_shape); }
};

struct global_pool {
  REQUANT_LAZY void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    require(extents.size() >= 2, "expected a batch and a channel axis but the input's shape is ", extents);
    std::fill(extents.begin() + 1, extents.end() - 1, 1);
    context.set_output(0, context.input(0).type, extents);
  }

  REQUANT_LAZY static pooling_shape geometry(const shape_context& context) {
    const std::span x(context.input(0).extents);
    const std::size_t pixels = element_count(x.subspan(1, x.size() - 2));
    require(pixels > 0, "the input has no pixels");
    return pooling_shape::global(static_cast<std::size_t>(x.front()), pixels, static_cast<std::size_t>(x.back()));
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<max_pool, Lazy> : detail::window_pool<max_pool> {
  static constexpr trait traits = trait::keeps_rank;
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  void infer(shape_context& context) const {
    window_pool::infer(context);
    if (context.has_output(1)) context.set_output(1, dtype::int64, placed(context).output);
  }

  step prepare(auto form, plan_context& context) const {
    const pooling_shape pool = geometry(context);
    return detail::visit_stored_type(form, context, [&]<class T>(std::type_identity<T>) -> step {
      step maxima = detail::max_pool_step<T>(context, pool);
      if (!context.has_output(1)) return maxima;
      const auto order = detail::position_order_named(flatten, pool.space.input_pixels(), pool.channels);
      return [=, is_reversed = storage_order](const frame& run) {
        maxima(run);
        kernels::locate_maxima<T>(pool, order, is_reversed, run.input<T>(0), run.output<T>(0),
                                  run.output<std::int64_t>(1));
      };
    });
  }
};

template <class Lazy>
struct definition<average_pool, Lazy> : detail::window_pool<average_pool> {
  static constexpr trait traits = trait::keeps_rank;
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void quantize(quantize_context& context) const { detail::quantize_average(context, detail::mean_extent::window); }

  template <class Signature>
  step prepare(Signature form, plan_context& context) const {
    const pooling_shape pool = geometry(context);
    const window counted = count_include_pad ? placed(context).padded : pool.space;
    if (quantized_form<Signature> && context.arithmetic() == arithmetic_kind::onnx && !is_whole(placed(context))) {
      return average_in_float(context, pool, counted);
    }
    return detail::average_step(form, context, pool, counted, detail::mean_extent::window);
  }

  /// Where the input's size is not known, the window is taken not to cover it.
  bool uses_floats(const node& subject, const graph& model) const {
    if (model.arithmetic != arithmetic_kind::onnx || !subject.has_input(0)) return false;
    const std::optional<shape>& x = model.values[subject.inputs[0]].extents;
    if (!x || x->size() < 3 || std::find(x->begin() + 1, x->end() - 1, dynamic_extent) != x->end() - 1) return true;
    return !is_whole(place(*x, kernel_shape, ceil_mode));
  }

 private:
  /// ONNX Runtime hands a window that is the whole input to its global pooling.
  static bool is_whole(const detail::placed_window& laid) {
    return laid.space.output_pixels() == 1 && laid.space.taps() == laid.space.input_pixels() &&
           laid.padded == laid.space;
  }

  /// ONNX Runtime dequantizes, and sums in float tap by tap, so the errors of that sum decide its ties.
  static step average_in_float(plan_context& context, const pooling_shape& pool, const window& counted) {
    const scratch<float> reals_area = context.reserve<float>(pool.input_size());
    const affine from = context.input(0).map();
    const affine to = context.output(0).map();
    const detail::output_codes output{0, context.output(0).quantized->codes};
    const std::array types{context.input(0).type, context.output(0).type};
    detail::require(size_of(types[0]) <= 2 && size_of(types[1]) <= 2, "expected codes of at most 16 bits");
    const auto dequantize = detail::kernels_for<detail::dequantize_kernels>(context.instruction_set()).dequantize;

    return [=](const frame& run) {
      const std::span<float> reals = run.get(reals_area);
      dequantize({types[0], run.input(0).data()}, from, reals.data(), reals.size());
      const detail::code_target y{types[1], run.output(0).data()};
      for (std::size_t i = 0; i < pool.output_size(); ++i) {
        const std::size_t pixel = i / pool.channels;
        float sum = 0;

        detail::for_each_tap(pool.space, pixel, [&](std::size_t, std::size_t source) {
          sum += reals[source * pool.channels + i % pool.channels];
        });
        const auto count = static_cast<float>(detail::count_taps(counted, pixel));
        const float steps = sum / std::max(count, 1.0F) / to.scale + static_cast<float>(to.zero_point);
        const std::int32_t code = saturate<qint<31>>(detail::round_half_even(steps));
        detail::visit_quantized(y.type,
                                [&]<class Q>(Q) { y.as<storage_t<Q>>()[i] = output.encode<storage_t<Q>>(code); });
      }
    };
  }
};

template <class Lazy>
struct definition<global_max_pool, Lazy> : global_max_pool, detail::global_pool {
  static constexpr trait traits = trait::keeps_rank;
  using signatures = definition<max_pool>::signatures;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  step prepare(auto form, plan_context& context) const {
    return detail::visit_stored_type(form, context, [&]<class T>(std::type_identity<T>) {
      return detail::max_pool_step<T>(context, geometry(context));
    });
  }
};

template <class Lazy>
struct definition<global_average_pool, Lazy> : global_average_pool, detail::global_pool {
  static constexpr trait traits = trait::keeps_rank;
  using signatures = definition<average_pool>::signatures;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void quantize(quantize_context& context) const { detail::quantize_average(context, detail::mean_extent::whole); }

  step prepare(auto form, plan_context& context) const {
    const pooling_shape pool = geometry(context);
    return detail::average_step(form, context, pool, pool.space, detail::mean_extent::whole);
  }
};

}  // namespace ops
}  // namespace requant
