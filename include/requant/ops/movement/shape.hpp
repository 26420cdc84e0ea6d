// Operators whose results follow from shapes alone, and are worked out while planning.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/movement/family.hpp>
#include <requant/ops/planned_only.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<shape_of, Lazy> : shape_of, detail::planned_only {
  static constexpr trait traits = trait::reads_shape;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    const auto rank = static_cast<std::int64_t>(extents.size());
    const auto position = [&](std::int64_t axis) {
      return extents.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const auto first = position(start);
    context.set_constant(0, detail::vector_tensor(shape(first, std::max(first, position(end.value_or(rank))))));
  }
};

template <class Lazy>
struct definition<size, Lazy> : size, detail::planned_only {
  static constexpr trait traits = trait::reads_shape;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    context.set_constant(0, detail::scalar_tensor(static_cast<std::int64_t>(context.input(0).size())));
  }
};

template <class Lazy>
struct definition<constant_of_shape, Lazy> : constant_of_shape, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    detail::require(!value || value->size() == 1, "attribute 'value' is not one number");
    tensor result(value ? value->type() : dtype::float32, context.integers(0));
    if (value) detail::element_bytes(value->type(), value->bytes().data(), value->type()).fill(result.bytes());
    context.set_constant(0, std::move(result));
  }
};

template <class Lazy>
struct definition<range, Lazy> : range, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const dtype type = context.input(0).type;
    const tensor numbers = is_floating(type) ? reals(context) : integers(context);
    context.set_constant(0, detail::converted(numbers, type));
  }

 private:
  static tensor reals(shape_context& context) {
    const auto start = detail::single_number<double>(context, 0);
    const auto delta = detail::single_number<double>(context, 2);
    const double count = std::ceil((detail::single_number<double>(context, 1) - start) / delta);
    detail::require(std::isfinite(count), "the range has no end");
    tensor numbers(dtype::float64, {detail::convert_element<std::int64_t>(std::max(count, 0.0))});
    std::ranges::generate(numbers.values<double>(), [&, index = 0.0]() mutable { return start + index++ * delta; });
    return numbers;
  }

  /// Unsigned arithmetic, in which the distance between any two integers fits.
  static tensor integers(shape_context& context) {
    const auto start = detail::single_number<std::int64_t>(context, 0);
    const auto limit = detail::single_number<std::int64_t>(context, 1);
    const auto delta = detail::single_number<std::int64_t>(context, 2);
    detail::require(delta != 0, "the range has no end");
    const auto distance = [](std::int64_t a, std::int64_t b) {
      return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
    };
    const bool is_empty = delta > 0 ? limit <= start : limit >= start;
    const std::uint64_t count = is_empty ? 0 : (distance(start, limit) - 1) / distance(0, delta) + 1;
    detail::require(count <= detail::max_elements, "the range is past the limit of ", detail::max_elements,
                    " elements");
    tensor numbers(dtype::uint64, {static_cast<std::int64_t>(count)});
    std::ranges::generate(numbers.values<std::uint64_t>(), [&, index = std::uint64_t{0}]() mutable {
      return static_cast<std::uint64_t>(start) + index++ * static_cast<std::uint64_t>(delta);
    });
    return numbers;
  }
};

template <class Lazy>
struct definition<eye_like, Lazy> : eye_like, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() == 2, "expected a matrix but found the shape ", x.extents);
    tensor ones(dtype::boolean, x.extents);
    const std::int64_t columns = x.extents[1];
    for (std::int64_t row = 0; columns > 0 && row < x.extents[0]; ++row) {
      if (-row <= k && k < columns - row) ones.values<bool>()[row * columns + row + k] = true;
    }
    context.set_constant(0, detail::converted(ones, type ? detail::dtype_numbered(*type) : detail::real_type_of(x)));
  }
};

template <class Lazy>
struct definition<cast_like, Lazy> : cast_like {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const dtype type = detail::real_type_of(context.input(1));
    context.set_output(0, type, x.extents);
    if (x.constant) context.set_constant(0, detail::converted(*x.constant, type));  // whatever input 1 holds
  }

  step prepare(auto, plan_context& context) const {
    const dtype from = context.input(0).type;
    const dtype to = context.output(0).type;
    if (from == to) return context.view();
    return [from, to, count = context.input(0).size()](const frame& run) {
      detail::convert_elements(from, run.input(0).data(), to, run.output(0).data(), count);
    };
  }
};

}  // namespace requant::ops
