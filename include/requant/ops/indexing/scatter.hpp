// Writing the elements that indices pick. An index outside its axis is an error.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include <requant/kernels/placement.hpp>
#include <requant/kernels/reducing_scatter.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/real_operands.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY scatter_reduction scatter_reduction_named(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>({"none", "add", "mul", "max", "min", "mean"});
  return static_cast<scatter_reduction>(position_among("reduction", name, names));
}

/// A scatter with a reduction, computed in `Wide`, which is double or int64, and narrowed once at the end.
template <class Wide>
class reducing_scatter_step {
 public:
  reducing_scatter_step(plan_context& context, scatter_reduction reduction)
      : kernel_(reduction),
        type_(context.output(0).type),
        results_(context.reserve<Wide>(context.output(0).size())),
        updates_(context.reserve<Wide>(context.input(2).size())),
        counts_(context.reserve<std::int64_t>(results_.count)) {
    if (context.output(0).quantized) kernel_ = {reduction, narrow_encoding_of(context.output(0))};
  }

  template <class Indices>
  void operator()(const frame& run, const Indices& how) const {
    const std::span<Wide> results = widen(run.input(0), run.get(results_));
    const std::span<Wide> updates = widen(run.input(2), run.get(updates_));
    refuse_bad_index(kernel_(how, run.input<std::int64_t>(1), updates, results, run.get(counts_)));
    convert_elements(dtype_of<Wide>, std::as_bytes(results).data(), type_, run.output(0).data(), results.size());
  }

 private:
  std::span<Wide> widen(std::span<const std::byte> elements, std::span<Wide> wide) const {
    convert_elements(type_, elements.data(), dtype_of<Wide>, std::as_writable_bytes(wide).data(), wide.size());
    return wide;
  }

  kernels::reducing_scatter<Wide> kernel_;
  dtype type_;
  scratch<Wide> results_;
  scratch<Wide> updates_;
  scratch<std::int64_t> counts_;
};

/// The base of an operator with inputs data, indices and updates, whose member `indexing(context)` reads the indices.
template <class Operator>
struct scatterer : Operator {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    require_same_codes(context, 2);
    const shape expected = self().indexing(context).selected_extents();
    require(context.input(2).extents == expected, "the updates have the shape ", context.input(2).extents, ", not ",
            expected);
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  /// With a reduction, one scale spans both the operands and the results.
  void quantize(quantize_context& context) const {
    if (this->reduction == "none") {
      quantize_joined(context, {0, 2});
    } else {
      real_range all = context.range(context.output(0));
      for (const std::size_t index : {0, 2}) {
        const real_range part = context.range(context.input(index));
        all = {std::min(all.min, part.min), std::max(all.max, part.max)};
      }
      const quantization shared{{context.activation_scheme().fit(all)}, context.activation_scheme().codes()};
      context.convert_input(0, shared);
      context.convert_input(2, shared);
      context.set_output(0, shared);
    }
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const auto indexing = self().indexing(context);
    const dtype type = context.output(0).type;
    if (const scatter_reduction how = scatter_reduction_named(this->reduction); how != scatter_reduction::none) {
      require(type != dtype::wide, "wide numbers cannot be scattered with a reduction");
      const auto with = [&](const auto& reduce) -> step {
        return [indexing, reduce](const frame& run) { reduce(run, indexing.view()); };
      };
      return is_floating(type) ? with(reducing_scatter_step<double>(context, how))
                               : with(reducing_scatter_step<std::int64_t>(context, how));
    }
    return [indexing, width = size_of(type)](const frame& run) {
      std::ranges::copy(run.input(0), run.output(0).begin());
      refuse_bad_index(
          kernels::scatter(indexing.view(), run.input<std::int64_t>(1), width, run.input(2), run.output(0)));
    };
  }

 private:
  const ops::definition<Operator>& self() const { return static_cast<const ops::definition<Operator>&>(*this); }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<scatter_elements, Lazy> : detail::scatterer<scatter_elements> {
  detail::element_indexing indexing(const shape_context& context) const { return {context, axis}; }
};

template <class Lazy>
struct definition<scatter_nd, Lazy> : detail::scatterer<scatter_nd> {
  detail::tuple_indexing indexing(const shape_context& context) const { return {context, 0}; }
};

template <class Lazy>
struct definition<tensor_scatter, Lazy> : tensor_scatter {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    detail::require_one_of("mode", mode, {"linear", "circular"});
    detail::require_same_codes(context, 1);
    const shape& cache = context.input(0).extents;
    const shape& update = context.input(1).extents;
    const std::size_t along = detail::resolve_axis(axis, cache.size());
    shape expected = cache;
    if (update.size() == cache.size()) expected[along] = std::min(update[along], cache[along]);
    detail::require(along > 0 && update == expected, "an update of shape ", update, " does not fit the cache ", cache);
    detail::require(!context.has_input(2) || detail::index_input(context, 2).extents == shape{cache[0]},
                    "expected one write index for each sample");
    context.set_output(0, context.input(0).type, cache);
  }

  void quantize(quantize_context& context) const { detail::quantize_joined(context, {0, 1}); }

  step prepare(auto, plan_context& context) const {
    context.read_as(2, dtype::int64);
    const operand& y = context.output(0);
    return [cache = detail::split_operand(y, axis), length = detail::split_operand(context.input(1), axis).extent,
            width = size_of(y.type), wraps = mode == "circular"](const frame& run) {
      std::ranges::copy(run.input(0), run.output(0).begin());
      const kernel_fault bad =
          kernels::update_cache(cache, length, wraps, run.input<std::int64_t>(2), width, run.input(1), run.output(0));
      if (bad) detail::fail("the write index ", bad->found, " is outside the cache");
    };
  }
};

}  // namespace ops
}  // namespace requant
