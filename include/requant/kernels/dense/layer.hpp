// What the dense kernels are told about a convolution, what they learn from its weights, and what they hand back.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/dtype.hpp>
#include <requant/core/function_ref.hpp>
#include <requant/kernels/code_operands.hpp>
#include <requant/kernels/window.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::detail::dense {

/// Integers whose type is known at run time, so that no packing loop is a template on it. Without data it reads zeros.
class integer_view {
 public:
  constexpr integer_view() = default;
  constexpr integer_view(const void* data, dtype type) noexcept : data_(data), type_(type) {}

  template <element_type T>
  constexpr explicit integer_view(std::span<const T> values) noexcept
      : data_(values.empty() ? nullptr : values.data()), type_(dtype_of<T>) {}

  REQUANT_ALWAYS_INLINE std::int64_t operator[](std::size_t i) const noexcept {
    if (data_ == nullptr) return 0;
    if (type_ == dtype::int8) return static_cast<const std::int8_t*>(data_)[i];
    if (type_ == dtype::uint8) return static_cast<const std::uint8_t*>(data_)[i];
    if (type_ == dtype::int16) return static_cast<const std::int16_t*>(data_)[i];
    if (type_ == dtype::uint16) return static_cast<const std::uint16_t*>(data_)[i];
    if (type_ == dtype::int32) return static_cast<const std::int32_t*>(data_)[i];
    return static_cast<const std::int64_t*>(data_)[i];
  }

  /// Null unless the integers are int8.
  const std::int8_t* signed_bytes() const noexcept {
    return type_ == dtype::int8 ? static_cast<const std::int8_t*>(data_) : nullptr;
  }

 private:
  const void* data_ = nullptr;
  dtype type_ = dtype::int8;
};

/// How activations are stored: in 8 or 16 bits, within `codes`, which also holds the zero point.
struct input_format {
  dtype type = dtype::uint8;
  code_range codes;
  std::int32_t zero_point = 0;

  constexpr std::size_t element_bytes() const noexcept { return type == dtype::int8 || type == dtype::uint8 ? 1 : 2; }

  /// The codes less `origin`.
  constexpr code_range relative_to(std::int64_t origin) const noexcept {
    return {codes.min - origin, codes.max - origin};
  }

  /// A code from which all others are an int16 away: the zero point if it is one, so that padding adds nothing.
  constexpr std::int32_t int16_origin() const noexcept {
    const code_range centred = relative_to(zero_point);
    if (centred.min >= INT16_MIN && centred.max <= INT16_MAX) return zero_point;
    return static_cast<std::int32_t>(codes.min - INT16_MIN);
  }
};

constexpr std::int64_t magnitude(code_range values) noexcept { return std::max(-values.min, values.max); }

/// The two or four weights that one 32-bit word of activations meets.
using weight_word = std::array<std::int32_t, 4>;

/// The sums of some weights by their sign, and a range that holds them and 0.
struct weight_totals {
  std::int64_t positive = 0;
  std::int64_t negative = 0;
  code_range range{0, 0};

  /// Each weight must fit `Weight`, and their sums `Sum`. The narrower these are, the better the loop is vectorised.
  template <class Weight, class Sum, class Row>
  static weight_totals of(const Row& row, std::size_t terms) noexcept {
    Sum above = 0;
    Sum all = 0;
    Weight least = 0;
    Weight most = 0;
    for (std::size_t term = 0; term < terms; ++term) {
      const Weight weight = row[term];
      above += std::max<Weight>(weight, 0);
      all += weight;
      least = std::min(least, weight);
      most = std::max(most, weight);
    }
    return {above, all - above, {least, most}};
  }
};

/// The weights of one output channel, less their zero point.
class channel_weights {
 public:
  constexpr channel_weights(integer_view codes, std::size_t first, std::int32_t zero_point) noexcept
      : codes_(codes), first_(first), zero_point_(zero_point) {}

  REQUANT_ALWAYS_INLINE std::int32_t operator[](std::size_t term) const noexcept {
    return static_cast<std::int32_t>(codes_[first_ + term]) - zero_point_;
  }

  weight_totals totals(std::size_t terms) const noexcept {
    constexpr std::size_t most_in_int32 = std::size_t{1} << 24;
    const std::int8_t* bytes = codes_.signed_bytes();
    if (bytes == nullptr || zero_point_ != 0 || terms > most_in_int32) {
      return weight_totals::of<std::int32_t, std::int64_t>(*this, terms);
    }
    return weight_totals::of<std::int16_t, std::int32_t>(bytes + first_, terms);
  }

 private:
  integer_view codes_;
  std::size_t first_;
  std::int32_t zero_point_;
};

/// How weights came from a few bits each: weight = (code - zero point) * factor, with a zero point and a factor for
/// each block of `size` terms.
struct weight_blocks {
  std::size_t size = 0;  ///< 0 if they did not
  integer_view codes{};
  code_range range{};                           ///< holds the codes and the zero points
  std::span<const std::int32_t> zero_points{};  ///< [output channels, blocks]
  std::span<const std::int32_t> factors{};      ///< likewise, of at most 1024
};

/// sum[pixel][channel] = bias[channel] + the sum over its terms of (x - zero point) * (w - zero point).
/// The output is not empty.
struct layer {
  convolution_shape shape;
  input_format input;
  integer_view weights;                                ///< [output channels, terms], of at most 19 bits
  std::span<const std::int32_t> weight_zero_points{};  ///< none, or one for each output channel
  integer_view bias{};
  std::size_t threads = 1;  ///< how many will share the tasks; it changes no result
  weight_blocks blocks{};

  channel_weights weights_of(std::size_t channel) const noexcept {
    return {weights, channel * shape.terms(), weight_zero_points.empty() ? 0 : weight_zero_points[channel]};
  }

  /// What a channel's sum starts from in a kernel that multiplies x - origin, and not x - zero point.
  std::int64_t initial_sum(std::size_t channel, std::int64_t origin) const noexcept {
    if (origin == input.zero_point) return bias[channel];
    const weight_totals row = weights_of(channel).totals(shape.terms());
    return bias[channel] + (origin - input.zero_point) * (row.positive + row.negative);
  }
};

/// The worst that any input can do with a layer's weights. Kernels are chosen by these, so none can overflow.
struct layer_bounds {
  code_range weights;
  std::int64_t products = 0;  ///< the largest magnitude of a sum without its bias
  std::int64_t sums = 0;      ///< and with it
  std::int64_t heaviest = 0;  ///< the largest magnitude of a sum of one channel's positive weights, or negative ones

  static layer_bounds of(const layer& source) noexcept {
    const code_range x = source.input.relative_to(source.input.zero_point);
    const std::size_t terms = source.shape.terms();
    layer_bounds bounds;
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const auto [positive, negative, range] = source.weights_of(channel).totals(terms);
      bounds.weights = {std::min(bounds.weights.min, range.min), std::max(bounds.weights.max, range.max)};
      const code_range reach{positive * x.min + negative * x.max, positive * x.max + negative * x.min};
      const std::int64_t bias = source.bias[channel];
      bounds.heaviest = std::max({bounds.heaviest, positive, -negative});
      bounds.products = std::max(bounds.products, magnitude(reach));
      bounds.sums = std::max(bounds.sums, magnitude({reach.min + bias, reach.max + bias}));
    }
    return bounds;
  }

  /// Partial sums may wrap: only the whole sum has to fit.
  constexpr bool needs_int64() const noexcept { return sums > INT32_MAX; }

  constexpr bool weights_fit(code_range codes) const noexcept {
    return codes.contains(weights.min) && codes.contains(weights.max);
  }
};

/// Part of the output, seen as a matrix with a row for each pixel of the batch and a column for each channel.
struct output_region {
  std::size_t first_row = 0;
  std::size_t rows = 0;
  std::size_t first_column = 0;
  std::size_t columns = 0;
};

/// Finished sums, small enough to still be in the first-level cache. Up to a cache line or two past the last may be
/// read. The columns lie within one group, and start a multiple of two batches into it.
struct sum_block {
  output_region region;
  const std::int32_t* sums = nullptr;  ///< modulo 2^32
  std::size_t stride = 0;
  const std::int32_t* highs = nullptr;  ///< floor(sum / 2^16), laid out alike; null if every sum fits int32

  constexpr std::int64_t at(std::size_t row, std::size_t column) const noexcept {
    const std::size_t index = row * stride + column;
    return highs == nullptr ? sums[index] : std::int64_t{highs[index]} * 65536 + (sums[index] & 0xFFFF);
  }
};

/// A sum of up to 48 bits, as a `sum_block` holds it.
struct sum_parts {
  std::int32_t low;
  std::int32_t high;

  static constexpr sum_parts of(std::int64_t sum) noexcept {
    return {static_cast<std::int32_t>(sum), static_cast<std::int32_t>(sum >> 16)};
  }
};

/// Where a task's sums go. It stores each once, in blocks, and then finishes each once, in larger regions.
struct sum_consumer {
  function_ref<void(const sum_block&)> store;
  function_ref<void(const output_region&)> finish;
};

/// What a task works with.
struct task_memory {
  const std::byte* x;
  const std::byte* packed;
  std::byte* scratch;
};

/// code = clamp(rescale(sum, the channel's multiplier) + zero point), stored in `element_bytes`.
struct output_format {
  std::size_t element_bytes = 1;
  output_codes encoding;
  rounding rounds = rounding::ties_up;
};

/// sum[m][n] = the sum over k of (a[m][k] - its zero point) * (b[k][n] - its zero point). No extent is zero.
struct product_operands {
  std::size_t rows = 0;
  std::size_t depth = 0;
  std::size_t columns = 0;
  input_format a;
  input_format b;
  bool is_b_transposed = false;  ///< b is stored as [n][k]
  std::size_t a_pitch = depth;   ///< elements from one stored row to the next
  std::size_t b_pitch = is_b_transposed ? depth : columns;

  /// The largest magnitude of a sum.
  constexpr std::int64_t bound() const noexcept {
    return magnitude(a.relative_to(a.zero_point)) * magnitude(b.relative_to(b.zero_point)) *
           static_cast<std::int64_t>(depth);
  }
};

/// Some rows of one product.
struct product_task {
  const std::byte* a;
  const std::byte* b;
  std::size_t rows;
  std::byte* scratch;
  bool has_same_b = false;  ///< as the last task that used this scratch
};

}  // namespace requant::detail::dense
