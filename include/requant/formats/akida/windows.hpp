// Akida's windows are odd and square, and place their own padding. Any other is laid into a larger one, among zeros.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/formats/akida/layer.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::detail::akida {

/// Output i reads `taps` inputs, `dilation` apart, from i * stride - before on.
struct wanted_axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;

  std::int64_t reach() const noexcept { return (taps - 1) * dilation + 1; }
};

/// Height and width.
using wanted_window = std::array<wanted_axis, 2>;

REQUANT_LAZY wanted_window wanted_of(const window& space) {
  require(space.depth.input == 1 && space.depth.output == 1 && space.depth.kernel == 1, "it slides over three axes");
  const auto of = [](const window_axis& axis) {
    const auto number = [](std::size_t size) { return static_cast<std::int64_t>(size); };
    return wanted_axis{number(axis.input),  number(axis.output),   number(axis.kernel),
                       number(axis.stride), number(axis.dilation), number(axis.padding)};
  };
  return {of(space.height), of(space.width)};
}

/// With `same` the odd row of padding comes last, and with `same_upper` first.
enum class padding_mode : std::uint8_t { same, same_upper, valid };

REQUANT_LAZY square_window window_in(padding_mode mode, std::int64_t size, std::int64_t stride, const image& x) {
  square_window made{size, stride};
  for (std::size_t axis = 0; axis < 2 && mode != padding_mode::valid; ++axis) {
    const std::int64_t extent = axis == 0 ? x.height : x.width;
    const std::int64_t total = std::max<std::int64_t>((ceil_div(extent, stride) - 1) * stride + size - extent, 0);
    made.pads[axis] = mode == padding_mode::same ? total / 2 : total - total / 2;
    made.pads[axis + 2] = total - made.pads[axis];
  }
  return made;
}

/// An extent is 0 where the window does not fit.
REQUANT_LAZY image slid(const square_window& over, const image& x, std::int64_t channels) {
  const auto along = [&](std::size_t axis, std::int64_t extent) {
    const std::int64_t slack = over.pads[axis] + extent + over.pads[axis + 2] - over.size;
    return slack < 0 ? 0 : slack / over.stride + 1;
  };
  return {along(0, x.height), along(1, x.width), channels};
}

/// The stride of both axes. One with a single output takes any.
REQUANT_LAZY std::int64_t common_stride(const wanted_window& wanted) {
  const auto& [rows, columns] = wanted;
  if (rows.output == 1) return columns.output == 1 ? std::max(rows.stride, columns.stride) : columns.stride;
  require(columns.output == 1 || rows.stride == columns.stride, "its strides differ");
  return rows.stride;
}

/// Whether a layer has such a window.
REQUANT_LAZY bool has_window(layer_kind kind, padding_mode mode, std::int64_t size, std::int64_t stride) {
  const bool is_first = kind == layer_kind::input_conv;
  if (size == 1 && kind != layer_kind::conv) return false;
  if (mode == padding_mode::same_upper) return stride == 2 && size >= 3 && size <= (is_first ? 7 : 3);
  return stride == 1 || size <= 3 || is_first;
}

/// A window that reads all that `wanted` does. If its stride is less, every second pixel is to be dropped, once or
/// more. The smallest is taken, and one that pads where there is a choice: devices have no other.
REQUANT_LAZY square_window window_around(const wanted_window& wanted, layer_kind kind) {
  const std::int64_t stride = common_stride(wanted);
  require(std::has_single_bit(static_cast<std::uint64_t>(stride)), "its stride is ", stride);
  const image x{wanted[0].input, wanted[1].input};
  const auto serves = [&](const square_window& offered) {
    const image y = slid(offered, x, 1);
    const auto along = [&](std::size_t axis, std::int64_t extent) {
      const std::int64_t offset = offered.pads[axis] - wanted[axis].before;
      return offset >= 0 && offset + wanted[axis].reach() <= offered.size &&
             ceil_div(extent, stride / offered.stride) == wanted[axis].output;
    };
    return along(0, y.height) && along(1, y.width);
  };
  constexpr std::int64_t largest = 31;
  for (std::int64_t own_stride = std::min<std::int64_t>(stride, 2); own_stride > 0; --own_stride) {
    for (std::int64_t size = 1; size <= largest; size += 2) {
      for (const padding_mode mode : {padding_mode::same, padding_mode::same_upper, padding_mode::valid}) {
        const square_window offered = window_in(mode, size, own_stride, x);
        if (has_window(kind, mode, size, own_stride) && serves(offered)) return offered;
      }
    }
  }
  fail("no square window of up to ", largest, " with the padding 'same' or 'valid' gives its outputs");
}

/// `weights` [O, rows, columns, C] in a kernel of `height` by `width` whose own padding is `pads`.
REQUANT_LAZY tensor laid_into(const tensor& weights, const wanted_window& wanted, const shape& pads,
                              std::int64_t height, std::int64_t width) {
  const std::int64_t filters = weights.extents().front();
  const std::int64_t channels = weights.extents().back();
  const auto place = [&](std::size_t axis, std::int64_t tap) {
    return pads[axis] - wanted[axis].before + tap * wanted[axis].dilation;
  };
  tensor result(dtype::int8, {filters, height, width, channels});
  const std::int8_t* source = weights.values<std::int8_t>().data();
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    for (std::int64_t tap = 0; tap < wanted[0].taps * wanted[1].taps; ++tap, source += channels) {
      const std::int64_t row = filter * height + place(0, tap / wanted[1].taps);
      std::copy_n(source, channels,
                  &result.values<std::int8_t>()[(row * width + place(1, tap % wanted[1].taps)) * channels]);
    }
  }
  return result;
}

/// `weights` [O, ..., C / groups] as [O, ..., C], with zeros for the channels of the other groups.
REQUANT_LAZY tensor without_groups(const tensor& weights, std::int64_t groups) {
  shape extents = weights.extents();
  const std::int64_t run = extents.back();
  extents.back() *= groups;
  tensor result(dtype::int8, extents);
  const std::int64_t runs = static_cast<std::int64_t>(weights.size()) / run;
  for (std::int64_t i = 0; i < runs; ++i) {
    const std::int64_t group = i / (runs / groups);
    std::copy_n(&weights.values<std::int8_t>()[i * run], run,
                &result.values<std::int8_t>()[(i * groups + group) * run]);
  }
  return result;
}

}  // namespace requant::detail::akida
