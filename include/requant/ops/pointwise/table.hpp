// Any chain of pointwise operators, as one lookup.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include <requant/graph/operator.hpp>
#include <requant/kernels/table/conversion.hpp>
#include <requant/ops/conversion/family.hpp>
#include <requant/ops/pointwise/family.hpp>
#include <requant/quant/table_fill.hpp>

namespace requant {
namespace detail {

using real_map = std::function<double(double)>;

/// The quantization under which the input's own codes already are `function` of it, if there is one: that is so for a
/// positive factor, and for an offset of a whole number of steps.
REQUANT_LAZY std::optional<quantization> as_relabelling(const real_map& function, const encoding& in) {
  const auto at = [&](std::int64_t code) { return function(in.map.dequantize(code)); };
  const double step = (at(in.codes.max) - at(in.codes.min)) / static_cast<double>(in.codes.max - in.codes.min);
  if (!std::isnormal(static_cast<float>(step)) || step < 0) return std::nullopt;
  const std::int64_t zero_point = in.codes.min - round_half_even(at(in.codes.min) / step);
  if (!in.codes.contains(zero_point)) return std::nullopt;
  for (std::int64_t code = in.codes.min; code <= in.codes.max; ++code) {
    if (!(std::abs(at(code) / step - static_cast<double>(code - zero_point)) < 0.01)) return std::nullopt;
  }
  return quantization{{affine{static_cast<float>(step), static_cast<std::int32_t>(zero_point)}}, in.codes};
}

REQUANT_LAZY tensor direct_entries(const real_map& function, const encoding& in, const encoding& out) {
  tensor entries(dtype::int32, {in.codes.max - in.codes.min + 1});
  fill_direct_table(function, in, out, entries.values<std::int32_t>());
  return converted(entries, storage_for(out.codes));
}

/// The root mean square of a table's error in output codes, over a sample of the inputs in `part`.
REQUANT_LAZY double usual_error(const interpolated_view& table, const real_map& function, const encoding& in,
                                const encoding& out, code_range part) {
  constexpr std::int32_t spacing = 7;  // odd, so that it meets every place between two entries
  const function_of_codes<real_map> exact{function, in, out};
  double squares = 0;
  double count = 0;
  for (auto code = static_cast<std::int32_t>(part.min); code <= part.max; code += spacing, ++count) {
    squares += std::pow(table(code) - exact(code), 2);
  }
  return std::sqrt(squares / count);
}

/// The shortest interpolated table, from 513 entries up, that is nowhere off by more than a code or a part in 4,096 of
/// the codes. Unless it is the longest, it may be that far off only at a few kinks, and not near zero: where a few
/// channels stretch the range, all the others lie there. None if the function has steps or poles that no table follows.
REQUANT_LAZY std::optional<tensor> interpolated_entries(const real_map& function, const encoding& in,
                                                        const encoding& out) {
  constexpr std::int64_t longest = 8193;
  constexpr double close = 0.75;
  const double tolerance = std::max(1.0, static_cast<double>(out.codes.max - out.codes.min) / 4096);
  const std::int64_t near = (in.codes.max - in.codes.min) / 128;
  const code_range near_zero{in.codes.clamp(in.map.zero_point - near), in.codes.clamp(in.map.zero_point + near)};
  for (std::int64_t size = 513; size <= longest && interpolated_view::allows(size, in.codes); size = 4 * size - 3) {
    tensor entries(dtype::int16, {size});
    const interpolated_view view = fill_interpolated_table(function, in, out, entries.values<std::int16_t>());
    const auto is_close = [&](code_range part) { return usual_error(view, function, in, out, part) <= close; };
    if (size < longest && !(is_close(in.codes) && is_close(near_zero))) continue;
    if (worst_error(view, function, in, out) <= tolerance) return entries;
  }
  return std::nullopt;
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<table, Lazy> : table {
  static constexpr trait traits = trait::elementwise;
  using signatures = forms<signature<float>, signature<wide_real>, signature<qint<8>, any_quantized>,
                           signature<quint<8>, any_quantized>, signature<qint<16>, any_quantized>,
                           signature<quint<16>, any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  void quantize(quantize_context& context) const {
    const detail::real_map function = context.body_function(0);
    const quantization input = context.quantize_input(0);
    const encoding in{input.per_tensor(), input.codes};
    const scheme wanted = context.activation_scheme();
    if (const auto same_codes = detail::as_relabelling(function, in);
        same_codes && (wanted.balance == symmetry::asymmetric || same_codes->per_tensor().zero_point == 0) &&
        !wanted.power_of_two) {
      context.set_output(0, *same_codes);
      context.become(ops::identity::name, {});
      return;
    }
    const quantization output = context.calibrated(0);
    const encoding out{output.per_tensor(), output.codes};
    context.set_output(0, output);
    if (auto interpolated = detail::interpolated_entries(function, in, out)) {
      context.set_attribute("entries", detail::share(std::move(*interpolated)));
      context.set_attribute("form", static_cast<std::int64_t>(table_form::centred));
    } else {
      context.set_attribute("entries", detail::share(detail::direct_entries(function, in, out)));
    }
  }

  /// Floats and wide numbers go through the body.
  template <element_type T>
  step prepare(signature<T>, plan_context& context) const {
    const auto body = context.plan_body(0, {{dtype_of<T>, context.input(0).extents}});
    detail::require(body && body->outputs().size() == 1 && body->outputs()[0].bytes() == context.output(0).bytes(),
                    "the body is not a pointwise function");
    return [body, memory = context.reserve<std::byte>(body->memory_bytes())](const frame& run) {
      std::ranges::copy(run.input(0), body->input(run.get(memory), 0).begin());
      body->run(run.get(memory), run);
      std::ranges::copy(body->output(run.get(memory), 0), run.output(0).begin());
    };
  }

  step prepare(quantized_form auto, plan_context& context) const {
    detail::require(entries && entries->size() > 0, "the table has no entries");
    const code_range in = context.input(0).quantized->codes;
    const code_range out = context.output(0).quantized->codes;
    const auto& section = detail::kernels_for<detail::lookup_kernels>(context.instruction_set());
    if (!form) {
      const void* first = detail::visit_quantized(context.output(0).type, [&]<class Out>(Out) -> const void* {
        return entries->values<storage_t<Out>>().data();
      });
      return look_up(context, section.direct,
                     detail::direct_table{first, entries->size(), static_cast<std::int32_t>(in.min)});
    }
    detail::require(interpolated_view::allows(entries->size(), in), "the table's length does not suit its input");
    detail::require(*form >= 0 && *form <= static_cast<std::int64_t>(table_form::compass), "the form is unknown");
    return look_up(context, section.interpolated,
                   interpolated_view::of(entries->values<std::int16_t>(), in, out, static_cast<table_form>(*form)));
  }

 private:
  step look_up(plan_context& context, auto kernel, auto view) const {
    const dtype from = context.input(0).type;
    const dtype to = context.output(0).type;
    return context.elementwise([=, owner = entries](const frame& run, std::size_t first, std::size_t count) {
      kernel(detail::code_source{from, run.input(0).data()} + first, view,
             detail::code_target{to, run.output(0).data()} + first, count);
    });
  }
};

}  // namespace ops
}  // namespace requant
