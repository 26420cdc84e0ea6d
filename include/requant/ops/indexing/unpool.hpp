// Putting the maxima of a pooling back where they came from.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/position_order.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<unpool, Lazy> : unpool, detail::data_mover {
  static constexpr trait traits = trait::moves_data;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() == sizes.size() + 2, "the sizes ", sizes, " do not fit the shape ", x.extents);
    detail::require(detail::index_input(context, 1).extents == x.extents, "expected one position for each element");
    shape extents = x.extents;
    std::ranges::copy(sizes, extents.begin() + 1);
    context.set_output(0, x.type, extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    const detail::axis_split map{static_cast<std::size_t>(x.extents.front()), detail::element_count(sizes),
                                 static_cast<std::size_t>(x.extents.back())};
    return [map, order = detail::position_order::named(flatten, map.extent, map.inner), width = size_of(x.type),
            zero = detail::element_bytes::zero_of(x)](const frame& run) {
      zero.fill(run.output(0));
      const std::span positions = run.input<std::int64_t>(1);
      for (std::size_t i = 0; i < positions.size(); ++i) {
        const std::size_t target = locate(positions[i], order, map, i / (positions.size() / map.outer), i % map.inner);
        std::copy_n(&run.input(0)[i * width], width, &run.output(0)[target * width]);
      }
    };
  }

 private:
  /// The offset in a map of [samples, pixels, channels] at which an element of `sample` and `channel` lands.
  static std::size_t locate(std::int64_t position, const detail::position_order& order, const detail::axis_split& map,
                            std::size_t sample, std::size_t channel) {
    const std::size_t count =
        (order.per_sample > 0 ? map.outer : 1) * map.extent * (order.per_channel > 0 ? map.inner : 1);
    detail::require(position >= 0 && std::cmp_less(position, count), "the position ", position, " is outside a map of ",
                    count);
    const auto place = static_cast<std::size_t>(position);
    if (order.per_sample > 0) sample = place / order.per_sample;
    if (order.per_channel > 0) channel = place / order.per_channel % map.inner;
    return (sample * map.extent + place / order.per_pixel % map.extent) * map.inner + channel;
  }
};

}  // namespace requant::ops
