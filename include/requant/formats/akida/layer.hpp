// One of Akida's layers, with the integers that its file holds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::detail::akida {

/// The extents of one sample. A vector is one pixel.
struct image {
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t channels = 1;

  std::int64_t pixels() const noexcept { return height * width; }
  friend bool operator==(const image&, const image&) = default;

  /// Of a value [1, C], [1, W, C], [1, H, W, C] or [1, 1, H, W, C].
  REQUANT_LAZY static image of(const value& subject) {
    const shape given = subject.extents.value_or(shape{});
    require(!given.empty() && is_static(given), "the shape of '", subject.name, "' is not fixed");
    const shape extents = with_rank(given, 4);
    const image found{extents.end()[-3], extents.end()[-2], extents.back()};
    const auto count = static_cast<std::int64_t>(element_count(given));
    require(count > 0 && count == found.pixels() * found.channels && (given.size() == 1 || given.front() == 1), "'",
            subject.name, "' is not one image: it has the shape ", given);
    return found;
  }
};

enum class layer_kind : std::uint8_t {
  input_conv,  ///< a convolution of unsigned bytes
  conv,
  depthwise,
  transposed,
  depthwise_transposed,
  temporal,
  depthwise_temporal,
  dense,
  add,
  concat,
};

/// Square windows. `pads` are those at the top, on the left, at the bottom and on the right.
struct square_window {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  shape pads{0, 0, 0, 0};
};

/// A table has an entry for each number of this width, and reads negative ones from its end.
inline constexpr code_range table_inputs = qint<11>::codes;

/// The sums go through max pooling, a ReLU with its caps, and a sum over the pixels, and are then rescaled. With a
/// table they are rescaled to 11 bits, and looked up.
struct layer {
  layer_kind kind = layer_kind::conv;
  image takes{};
  image gives{};
  square_window window{};  ///< its size is the count of frames in a temporal layer
  tensor weights{};        ///< int8 [O, size, size, C], or [O, size, C] over time. C is 1 where it is depthwise
  shape bias{};
  std::vector<multiplier> scales{};
  bool is_rectified = false;
  shape caps{};
  std::optional<square_window> max_pool{};
  bool sums_pixels = false;
  shape table{};           ///< the result for each of `table_inputs`, from the lowest up
  shape padding_values{};  ///< of `input_conv`, for each channel
  shape factors{};         ///< of `add`, for each operand
  bool copies = false;     ///< its sums, rescaled, are its inputs
};

/// A bias is a signed byte times a power of two.
REQUANT_LAZY std::int64_t nearest_bias(std::int64_t wanted) {
  const std::int64_t step = std::int64_t{1} << std::max(magnitude_bits(std::abs(wanted)) - 7, 0);
  return divide_rounded(wanted, step) * step;
}

/// For each filter of `weights` [O, ..., C], the sum of its weights, each times the entry for its channel.
template <class T>
std::vector<T> filter_sums(const tensor& weights, const std::vector<T>& by_channel) {
  std::vector<T> sums(static_cast<std::size_t>(weights.extents().front()));
  const auto codes = weights.values<std::int8_t>();
  for (std::size_t i = 0; i < codes.size(); ++i) {
    sums[i / (codes.size() / sums.size())] += codes[i] * by_channel[i % by_channel.size()];
  }
  return sums;
}

}  // namespace requant::detail::akida
