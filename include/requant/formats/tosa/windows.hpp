// Laying a window over an input as TOSA wants it: the last window ends where the padded input does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/formats/tosa/node_export.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::detail::tosa {

/// [N, H, W, C] or [N, D, H, W, C]. One spatial axis gets a height of 1, and a depth of 1 goes unless `keeps_depth`.
REQUANT_LAZY shape as_image(shape extents, bool keeps_depth = false) {
  if (extents.size() == 3) extents.insert(extents.begin() + 1, 1);
  if (extents.size() == 5 && !keeps_depth) {
    require(extents[1] == 1, "it slides over three axes");
    extents.erase(extents.begin() + 1);
  }
  return extents;
}

/// The attributes of a window, with an entry for each spatial axis, or two in `pads`.
struct laid_window {
  tensor_id x = 0;  ///< without what no window reaches
  shape kernel{};
  shape strides{};
  shape dilations{};
  shape pads{};
  shape outputs{};

  REQUANT_LAZY static laid_window over(const builder<>& make, tensor_id image, const window& space) {
    laid_window laid{image};
    if (make.dims(image).size() == 5) laid.add(make, space.depth);
    laid.add(make, space.height);
    laid.add(make, space.width);
    return laid;
  }

  REQUANT_LAZY shape result(const builder<>& make, std::int64_t channels) const {
    shape extents = outputs;
    extents.insert(extents.begin(), make.dims(x).front());
    extents.push_back(channels);
    return extents;
  }

  /// Whether a window lies wholly in the padding, which a pool does not allow.
  REQUANT_LAZY bool has_empty_window() const {
    for (std::size_t place = 0; place < pads.size(); ++place) {
      if (pads[place] >= kernel[place / 2]) return true;
    }
    return false;
  }

 private:
  REQUANT_LAZY void add(const builder<>& make, const window_axis& axis) {
    const auto number = [](std::size_t size) { return static_cast<std::int64_t>(size); };
    const std::int64_t span = number((axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1);
    const std::int64_t reached = std::min(span - number(axis.padding), number(axis.input));
    require(reached > 0, "its windows hold nothing but padding");
    kernel.push_back(number(axis.kernel));
    strides.push_back(axis.output == 1 ? 1 : number(axis.stride));
    dilations.push_back(axis.kernel == 1 ? 1 : number(axis.dilation));
    pads.insert(pads.end(), {number(axis.padding), span - number(axis.padding) - reached});
    outputs.push_back(number(axis.output));
    x = make.slice(x, kernel.size(), 0, reached);
    require(std::max({kernel.back() * dilations.back(), strides.back(), pads.back(), number(axis.padding)}) <=
                level::max_window,
            "its kernel, stride or padding is past ", level::max_window);
  }
};

}  // namespace requant::detail::tosa
