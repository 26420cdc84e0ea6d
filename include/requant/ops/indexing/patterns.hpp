// Operators that keep, place or reorder elements by their coordinates.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<one_hot, Lazy> : one_hot {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    detail::require(!context.input(0).quantized, "the indices are quantized");
    detail::require(context.input(2).size() == 2, "expected two values, for off and on");
    shape extents = context.input(0).extents;
    const auto along = static_cast<std::ptrdiff_t>(detail::resolve_axis(axis, extents.size() + 1));
    extents.insert(extents.begin() + along, detail::single_number<std::int64_t>(context, 1));
    context.set_output(0, context.input(2).type, std::move(extents));
  }

  void quantize(quantize_context& context) const {
    if (context.is_real_input(0) || !context.is_real_input(2)) {
      context.apply(quantize_rule::none);
    } else {
      context.set_output(0, context.quantize_input(2));
    }
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(0, dtype::int64);
    const operand& y = context.output(0);
    const detail::axis_split around = detail::split_at(y.extents, detail::resolve_axis(axis, y.rank()));
    return [around, type = y.type](const frame& run) {
      detail::element_bytes(type, run.input(2).data(), type).fill(run.output(0));
      const std::span<const std::byte> on = run.input(2).subspan(size_of(type));
      const std::span<const std::int64_t> indices = run.input<std::int64_t>(0);
      const auto depth = static_cast<std::int64_t>(around.extent);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        if (indices[i] < -depth || indices[i] >= depth) continue;
        const std::size_t row = i / around.inner * around.extent + detail::checked_index(indices[i], depth);
        std::ranges::copy(on, &run.output(0)[(row * around.inner + i % around.inner) * on.size()]);
      }
    };
  }
};

template <class Lazy>
struct definition<trilu, Lazy> : trilu, detail::data_mover {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() >= 2, "expected matrices but found the shape ", x.extents);
    detail::require(!context.has_input(1) || detail::index_input(context, 1).size() == 1, "k is not one number");
    context.set_output(0, x.type, x.extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    return [keeps_upper = upper, rows = x.extents[x.rank() - 2], columns = x.extents.back(), width = size_of(x.type),
            zero = detail::element_bytes::zero_of(x)](const frame& run) {
      const std::int64_t k = run.input(1).empty() ? 0 : std::clamp(run.input<std::int64_t>(1)[0], -rows, columns);
      std::ranges::copy(run.input(0), run.output(0).begin());
      std::span<std::byte> rest = run.output(0);
      for (std::int64_t row = 0; !rest.empty(); row = (row + 1) % rows) {
        const std::span<std::byte> line = rest.first(columns * width);
        const std::size_t cut = std::clamp<std::int64_t>(row + k + (keeps_upper ? 0 : 1), 0, columns) * width;
        zero.fill(keeps_upper ? line.first(cut) : line.subspan(cut));
        rest = rest.subspan(line.size());
      }
    };
  }
};

template <class Lazy>
struct definition<reverse_sequence, Lazy> : reverse_sequence, detail::data_mover {
  static constexpr trait traits = trait::rearranges;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() >= 2 && (time_axis == 0 || time_axis == 1) && batch_axis == 1 - time_axis,
                    "time and batch must be the first two axes");
    detail::require(detail::index_input(context, 1).extents == shape{x.extents[batch_axis]},
                    "expected one length for each sample");
    context.set_output(0, x.type, x.extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    shape strides = detail::row_major_strides(x.extents);
    for (std::int64_t& stride : strides) {
      stride *= static_cast<std::int64_t>(size_of(x.type));
    }
    return [steps = x.extents[time_axis], time_stride = strides[time_axis], batch_stride = strides[batch_axis],
            bytes = strides[1]](const frame& run) {
      std::int64_t sample = 0;
      for (const std::int64_t length : run.input<std::int64_t>(1)) {
        detail::require(0 <= length && length <= steps, "the length ", length, " is outside a sequence of ", steps);
        for (std::int64_t time = 0; time < steps; ++time) {
          const std::int64_t source = time < length ? length - 1 - time : time;
          std::copy_n(&run.input(0)[sample + source * time_stride], bytes, &run.output(0)[sample + time * time_stride]);
        }
        sample += batch_stride;
      }
    };
  }
};

}  // namespace requant::ops
