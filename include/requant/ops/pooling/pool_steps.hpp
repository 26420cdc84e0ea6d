// The steps that sliding and global pooling share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/kernels/table/pooling.hpp>

namespace requant::detail {

/// A step that calls `pool_row(run, row, scratch)` for each output row, with a scratch of `Total`.
template <class Total, class PoolRow>
step each_pooled_row(plan_context& context, const pooling_shape& pool, PoolRow pool_row) {
  constexpr std::size_t reads_per_task = 1 << 16;
  const std::size_t reads_per_row = pool.space.depth.kernel * pool.space.height.kernel * pool.scratch_size();
  const std::size_t rows_per_task = std::max<std::size_t>(reads_per_task / reads_per_row, 1);
  const scratch<Total> area = context.reserve_per_worker<Total>(pool.scratch_size());
  return [=, rows = pool.output_rows()](const frame& run) {
    run.parallel_for(ceil_div(rows, rows_per_task), [&](std::size_t task, std::size_t worker) {
      for (std::size_t row = task * rows_per_task; row < std::min(rows, (task + 1) * rows_per_task); ++row) {
        pool_row(run, row, run.get(area, worker));
      }
    });
  };
}

/// How many taps of an output pixel lie inside the input.
REQUANT_LAZY std::size_t count_taps(const window& space, std::size_t pixel) noexcept {
  const auto at = row_position::of(space, pixel / space.width.output);
  return tap_range::of(space.depth, at.depth).size() * tap_range::of(space.height, at.height).size() *
         tap_range::of(space.width, pixel % space.width.output).size();
}

template <class T>
step max_pool_step(plan_context& context, const pooling_shape& pool) {
  using limits = std::numeric_limits<T>;
  T lowest = limits::has_infinity ? static_cast<T>(-limits::infinity()) : limits::lowest();
  if (const auto& quantized = context.input(0).quantized) {
    require(quantized == context.output(0).quantized, "the output must have the input's scale and codes");
    lowest = static_cast<T>(quantized->codes.min);
  }
  const auto kernel = std::get<max_pool_kernel<T>>(kernels_for<max_pool_kernels>(context.instruction_set()).rows);
  return each_pooled_row<T>(context, pool, [=](const frame& run, std::size_t row, std::span<T> scratch) {
    kernel(pool, row, run.input<T>(0).data(), lowest, run.output<T>(0).data(), scratch);
  });
}

/// Calls `action(std::type_identity<T>{})` with the type of a form's elements as they are stored.
template <class Signature, class Action>
step visit_stored_type(Signature, const plan_context& context, const Action& action) {
  if constexpr (quantized_form<Signature>) {
    require(size_of(context.input(0).type) <= 2, "expected codes of at most 16 bits");
    return visit_quantized(context.input(0).type,
                           [&]<class Q>(Q) { return action(std::type_identity<storage_t<Q>>{}); });
  } else {
    return action(std::type_identity<typename Signature::input>{});
  }
}

step average_step(float_form auto, plan_context& context, const pooling_shape& pool, const window& counted,
                  mean_extent) {
  const auto kernel = kernels_for<average_kernels>(context.instruction_set()).floats;
  return each_pooled_row<float>(context, pool, [=](const frame& run, std::size_t row, std::span<float> scratch) {
    kernel(pool, counted, row, run.input<float>(0).data(), run.output<float>(0).data(), scratch);
  });
}

step average_step(quantized_form auto, plan_context& context, const pooling_shape& pool, const window& counted,
                  mean_extent extent) {
  const operand& x = context.input(0);
  const operand& y = context.output(0);
  const mean_recipe recipe(context.arithmetic(), extent, x.map(), y.map());
  const mean_parameters mean{counted, recipe, x.map().zero_point, y.quantized->codes};
  require(size_of(x.type) <= 2 && size_of(y.type) <= 2, "expected codes of at most 16 bits");

  const auto with_sums = [&]<class Sum>(Sum, auto kernel) {
    return each_pooled_row<Sum>(
        context, pool, [=, from = x.type, to = y.type](const frame& run, std::size_t row, std::span<Sum> sums) {
          kernel(pool, mean, row, {from, run.input(0).data()}, {to, run.output(0).data()}, sums);
        });
  };
  const auto& section = kernels_for<average_kernels>(context.instruction_set());
  if (sums_fit_int32(pool, size_of(x.type))) return with_sums(std::int32_t{}, section.codes);
  return with_sums(std::int64_t{}, section.wide_codes);
}

REQUANT_LAZY void quantize_average(quantize_context& context, mean_extent extent) {
  context.apply(mean_keeps_scale(context.arithmetic(), extent) ? quantize_rule::pass_through : quantize_rule::rescale);
}

}  // namespace requant::detail
