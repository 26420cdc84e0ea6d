// The attributes that convolutions and pooling share, and the window that they make of an input's shape.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <requant/core/config.hpp>
#include <requant/core/shape.hpp>
#include <requant/kernels/window.hpp>

namespace requant::detail {

/// A window laid over one input.
struct placed_window {
  window space{};
  window padded{};  ///< the same window with the padding counted as input
  shape output{};   ///< [N, spatial..., C] with the input's N and C
};

struct window_attributes {
  shape strides{};
  shape dilations{};
  shape pads;  ///< all begins, then all ends
  std::string auto_pad = "NOTSET";

  void fields(auto& visit) {
    visit("strides", strides);
    visit("dilations", dilations);
    visit("pads", pads);
    visit("auto_pad", auto_pad);
  }

  /// `input` is [N, spatial..., C], and `kernel` has an extent for each spatial axis. With `ceil_mode` a last window
  /// may reach past the padding, as long as it does not start after the input.
  REQUANT_LAZY placed_window place(const shape& input, const shape& kernel, bool ceil_mode = false) const {
    const std::size_t rank = spatial_rank(input);
    const shape taps = checked("kernel_shape", kernel, rank, 1);
    const shape steps = checked("strides", strides, rank, 1);
    const shape gaps = checked("dilations", dilations, rank, 1);
    const shape margins = checked("pads", pads, 2 * rank, 0);
    const bool is_same = pads_to_same();
    require(kernel.size() == rank, "attribute 'kernel_shape' is missing");
    element_count(taps);

    placed_window placed{.output = input};
    constexpr std::array axes{&window::depth, &window::height, &window::width};
    for (std::size_t i = 0; i < rank; ++i) {
      const std::int64_t extent = input[i + 1];
      const std::int64_t reach = (taps[i] - 1) * gaps[i] + 1;
      std::int64_t before = margins[i];
      std::int64_t after = margins[rank + i];
      if (is_same) {
        const std::int64_t total =
            std::max<std::int64_t>((ceil_div(extent, steps[i]) - 1) * steps[i] + reach - extent, 0);
        before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
        after = total - before;
      }
      const std::int64_t slack = before + extent + after - reach + (ceil_mode && !is_same ? steps[i] - 1 : 0);
      require(slack >= 0, "a window of ", reach, " does not fit the padded extent ", before + extent + after,
              " of spatial axis ", i);
      std::int64_t outputs = slack / steps[i] + 1;
      if (ceil_mode && (outputs - 1) * steps[i] >= before + extent) --outputs;

      const auto size = [](std::int64_t number) { return static_cast<std::size_t>(number); };
      window_axis axis{size(extent), size(outputs), size(taps[i]), size(steps[i]), size(gaps[i]), size(before)};
      placed.space.*axes[3 - rank + i] = axis;
      axis.input += size(before + after);
      axis.padding = 0;
      placed.padded.*axes[3 - rank + i] = axis;
      placed.output[i + 1] = outputs;
    }
    element_count(std::span(placed.output).subspan(1, rank));
    return placed;
  }

  /// Whether `auto_pad` decides the padding.
  REQUANT_LAZY bool pads_to_same() const {
    const bool is_same = auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER";
    require(is_same || auto_pad == "NOTSET" || auto_pad == "VALID", "attribute 'auto_pad' cannot be '", auto_pad, "'");
    return is_same;
  }

  REQUANT_LAZY static std::size_t spatial_rank(const shape& input) {
    require(input.size() >= 3 && input.size() <= 5, "expected 1 to 3 spatial axes but the input's shape is ", input);
    return input.size() - 2;
  }

  /// `count` numbers of at least `least`, which is also their default.
  REQUANT_LAZY static shape checked(std::string_view name, const shape& given, std::size_t count, std::int64_t least) {
    constexpr std::int64_t most = std::int64_t{1} << 30;
    if (given.empty()) return shape(count, least);
    require(given.size() == count, "attribute '", name, "' needs ", count, " numbers but is ", given);
    for (const std::int64_t number : given) {
      require(least <= number && number <= most, "attribute '", name, "' cannot hold ", number);
    }
    return given;
  }
};

}  // namespace requant::detail
