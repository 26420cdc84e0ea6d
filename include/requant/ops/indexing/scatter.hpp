// Writing the elements that indices pick. An index outside its axis is an error.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/real_operands.hpp>
#include <requant/quant/rounding.hpp>

namespace requant {
namespace detail {

/// How an update joins the element that it lands on.
enum class scatter_reduction : std::uint8_t { none, add, mul, max, min, mean };

REQUANT_LAZY scatter_reduction scatter_reduction_named(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>({"none", "add", "mul", "max", "min", "mean"});
  return static_cast<scatter_reduction>(position_among("reduction", name, names));
}

/// A scatter with a reduction, computed in `Wide`, which is double or int64, and narrowed once at the end.
template <class Wide>
class reducing_scatter {
 public:
  reducing_scatter(plan_context& context, scatter_reduction reduction)
      : reduction_(reduction),
        type_(context.output(0).type),
        results_(context.reserve<Wide>(context.output(0).size())),
        updates_(context.reserve<Wide>(context.input(2).size())),
        counts_(context.reserve<std::int64_t>(results_.count)) {
    if (const operand& y = context.output(0); y.quantized) {
      const encoding shared = narrow_encoding_of(y);
      step_ = multiplier::nearest(shared.map.scale);
      codes_ = shared.codes;
      zero_point_ = shared.map.zero_point;
    }
  }

  template <class Indexing>
  void operator()(const frame& run, const Indexing& indexing) const {
    const std::span<Wide> results = widen(run.input(0), run.get(results_));
    const std::span<Wide> updates = widen(run.input(2), run.get(updates_));
    const std::span<std::int64_t> counts = run.get(counts_);
    std::ranges::fill(counts, 1);
    const std::size_t length = indexing.run_length();
    indexing.for_each(run.input<std::int64_t>(1), [&](std::size_t source, std::size_t position) {
      for (std::size_t i = 0; i < length; ++i) {
        results[position * length + i] = combine(results[position * length + i], updates[source * length + i]);
        ++counts[position * length + i];
      }
    });
    std::ranges::transform(results, counts, results.begin(), [&](Wide sum, std::int64_t n) { return finish(sum, n); });
    convert_elements(dtype_of<Wide>, std::as_bytes(results).data(), type_, run.output(0).data(), results.size());
  }

 private:
  std::span<Wide> widen(std::span<const std::byte> elements, std::span<Wide> wide) const {
    convert_elements(type_, elements.data(), dtype_of<Wide>, std::as_writable_bytes(wide).data(), wide.size());
    if constexpr (std::is_integral_v<Wide>) {
      std::ranges::transform(wide, wide.begin(), [&](Wide code) { return code - zero_point_; });
    }
    return wide;
  }

  Wide combine(Wide a, Wide b) const {
    using wrapping = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;
    if constexpr (std::is_integral_v<Wide>) {
      if (codes_ && reduction_ == scatter_reduction::mul) return rescale(a * b, step_, rounding::ties_up);
    }
    switch (reduction_) {
      case scatter_reduction::mul: return static_cast<Wide>(static_cast<wrapping>(a) * static_cast<wrapping>(b));
      case scatter_reduction::max: return std::max(a, b);
      case scatter_reduction::min: return std::min(a, b);
      default: return static_cast<Wide>(static_cast<wrapping>(a) + static_cast<wrapping>(b));
    }
  }

  /// A mean of plain integers is rounded down, and one of codes to the nearest.
  Wide finish(Wide result, std::int64_t count) const {
    if (reduction_ != scatter_reduction::mean) count = 1;
    if constexpr (std::is_integral_v<Wide>) {
      if (codes_) result += count / 2;
      result = result / count - (result % count < 0 ? 1 : 0);
      return codes_ ? codes_->clamp(result + zero_point_) : result;
    } else {
      return result / static_cast<Wide>(count);
    }
  }

  scatter_reduction reduction_;
  dtype type_;
  scratch<Wide> results_;
  scratch<Wide> updates_;
  scratch<std::int64_t> counts_;
  std::optional<code_range> codes_;
  std::int64_t zero_point_ = 0;
  multiplier step_;  ///< what a code stands for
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
        return [indexing, reduce](const frame& run) { reduce(run, indexing); };
      };
      return is_floating(type) ? with(reducing_scatter<double>(context, how))
                               : with(reducing_scatter<std::int64_t>(context, how));
    }
    return [indexing, bytes = indexing.run_length() * size_of(type)](const frame& run) {
      std::ranges::copy(run.input(0), run.output(0).begin());
      indexing.for_each(run.input<std::int64_t>(1), [&](std::size_t source, std::size_t position) {
        std::copy_n(run.input(2).data() + source * bytes, bytes, run.output(0).data() + position * bytes);
      });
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
    const std::size_t along = detail::resolve_axis(axis, y.rank());
    const detail::axis_split cache = detail::split_at(y.extents, along);
    return [cache, length = static_cast<std::size_t>(context.input(1).extents[along]),
            blocks_in_sample = cache.outer / static_cast<std::size_t>(y.extents[0]),
            bytes = cache.inner * size_of(y.type), wraps = mode == "circular"](const frame& run) {
      std::ranges::copy(run.input(0), run.output(0).begin());
      const std::span<const std::int64_t> starts = run.input<std::int64_t>(2);
      for (std::size_t block = 0; block < cache.outer; ++block) {
        const std::int64_t start = starts.empty() ? 0 : starts[block / blocks_in_sample];
        detail::require(start >= 0 && (wraps || std::cmp_less_equal(start, cache.extent - length)), "the write index ",
                        start, " is outside the cache");
        for (std::size_t i = 0; i < length; ++i) {
          const std::size_t position = block * cache.extent + (static_cast<std::size_t>(start) + i) % cache.extent;
          std::copy_n(&run.input(1)[(block * length + i) * bytes], bytes, &run.output(0)[position * bytes]);
        }
      }
    };
  }
};

}  // namespace ops
}  // namespace requant
