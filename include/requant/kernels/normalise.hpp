// Layer, RMS, group and instance normalisation of codes. The mean and variance come from exact integer sums.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/integer_root.hpp>
#include <requant/kernels/code_blocks.hpp>
#include <requant/kernels/fixed_math.hpp>
#include <requant/kernels/normalisation_shape.hpp>
#include <requant/quant/affine.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Standardises a group's values: z = high_product(((x - mean) << shift) - mean_fraction, factor).
struct standardiser {
  std::int32_t mean;
  std::int32_t shift;
  std::int32_t mean_fraction;
  std::int32_t factor;
};

/// Turns a group's moments into its `standardiser`.
class group_statistics {
 public:
  constexpr group_statistics(const normalisation_shape& shape, double input_scale) noexcept
      : count_(static_cast<std::int64_t>(shape.group_size())),
        subtracts_mean_(shape.subtracts_mean),
        whole_bits_((bit_length(count_) + 1) / 2),
        root_count_(rounded_root(count_ << (62 - 2 * whole_bits_))) {
    const double epsilon = static_cast<double>(count_) * shape.epsilon / (input_scale * input_scale);
    epsilon_ = round_half_even(std::min(epsilon, 0x1p58));
    fine_epsilon_ = round_half_even(epsilon * 0x1p30);
  }

  /// Those of z, whose magnitude is at most the root of the count.
  constexpr int fraction_bits() const noexcept { return 28 - whole_bits_; }

  standardiser operator()(const moments<std::int64_t>& group) const noexcept {
    // With the mean as q + r / n, the squared deviations add up to squares - q (sum + r) - r^2 / n.
    const std::int64_t sum = subtracts_mean_ ? group.sum : 0;
    const std::int64_t mean = divide_rounded(sum, count_);
    const std::int64_t remainder = sum - mean * count_;
    const std::int64_t mean_fraction = (remainder << 30) / count_;  // Q30
    const std::int64_t whole_part = group.squares - mean * (sum + remainder);

    // Small sums keep 30 more bits. Only equal values give one below 1/4, and any factor suits those.
    const bool is_small = whole_part + epsilon_ < (1 << 29);
    const std::int64_t deviations =
        is_small ? std::max<std::int64_t>((whole_part << 30) - remainder * mean_fraction + fine_epsilon_, 1 << 28)
                 : whole_part - ((remainder * mean_fraction) >> 30) + epsilon_;

    // No deviation exceeds the root of that sum, so the shift that brings the root below 2^30 suits them all.
    const int spare_bits = (60 - bit_length(deviations)) / 2;
    const std::int64_t inverse =
        inverse_root<scalar>(static_cast<std::int32_t>((deviations << (2 * spare_bits)) >> 30));
    const int shift = spare_bits + (is_small ? 15 : 0);
    return {.mean = static_cast<std::int32_t>(mean),
            .shift = shift,
            .mean_fraction = static_cast<std::int32_t>(mean_fraction >> (30 - shift)),
            .factor = static_cast<std::int32_t>(std::min<std::int64_t>((root_count_ * inverse) >> 30, INT32_MAX))};
  }

 private:
  static constexpr std::int32_t rounded_root(std::int64_t square) noexcept {
    const std::int64_t root = integer_root(static_cast<std::uint64_t>(square));
    return saturate<qint<32>>(square - root * root > root ? root + 1 : root);
  }

  std::int64_t count_;
  bool subtracts_mean_;
  int whole_bits_;
  std::int32_t root_count_;
  std::int64_t epsilon_;       // the count times epsilon, in squared codes
  std::int64_t fine_epsilon_;  // the same in Q30, where that fits
};

/// Moments in each lane, of at most 2^15 values of 17 bits. A square's two halves are added up apart.
template <class Arch>
struct lane_moments {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  type sum = type(0);
  type low_squares = type(0);
  type high_squares = type(0);

  REQUANT_ALWAYS_INLINE void add(type values) noexcept {
    const type squares = lanes::low_product(values, values);
    sum += values;
    low_squares += squares & type(0xFFFF);
    high_squares += (squares >> 16) & type(0xFFFF);
  }

  /// Over all lanes, which together have had at most 2^15 values.
  moments<std::int64_t> total() const noexcept {
    return {lanes::sum(sum), (std::int64_t{lanes::sum(high_squares)} << 16) + lanes::sum(low_squares)};
  }

  /// Adds each lane to its own element of `totals`, as far as they go.
  void add_to(std::span<moments<std::int64_t>> totals) const noexcept {
    std::array<std::array<std::int32_t, lanes::count>, 3> parts;
    lanes::store(parts[0].data(), sum);
    lanes::store(parts[1].data(), high_squares);
    lanes::store(parts[2].data(), low_squares);
    for (std::size_t i = 0; i < std::min(lanes::count, totals.size()); ++i) {
      totals[i] += {parts[0][i], (std::int64_t{parts[1][i]} << 16) + parts[2][i]};
    }
  }
};

template <class Arch>
class integer_normalisation {
 public:
  constexpr integer_normalisation(const normalisation_shape& shape, double input_scale, double output_scale,
                                  std::span<const float> scale, std::span<const float> bias,
                                  std::span<std::int32_t> storage, block_reader<Arch> read,
                                  block_writer<Arch> write) noexcept
      : shape_(shape),
        statistics_(shape, input_scale),
        read_(read),
        write_(write),
        gains_(storage.data()),
        offsets_(storage.data() + storage.size() / 2) {
    const int bits = statistics_.fraction_bits();
    const int room = std::min(bits - 2 - floor_log2(greatest_magnitude(scale) / output_scale),
                              28 - floor_log2(greatest_magnitude(bias) / output_scale));
    is_representable_ = room >= 1;
    fraction_bits_ = std::clamp(room, 1, 20);
    std::ranges::fill(storage, 0);
    for (std::size_t i = 0; i < shape.channels; ++i) {
      const std::int32_t offset = bias.empty() ? 0 : to_fixed(bias[i] / output_scale, fraction_bits_);
      storage[i] = to_fixed(scale[i] / output_scale, 32 + fraction_bits_ - bits);
      storage[storage.size() / 2 + i] =
          std::clamp<std::int32_t>(offset, -(1 << 29), 1 << 29) + (1 << (fraction_bits_ - 1));
    }
  }

  constexpr bool is_representable() const noexcept { return is_representable_; }

  void operator()(const void* x, void* y, std::size_t items) const noexcept {
    for (std::size_t item = 0; item < items; ++item) {
      if (shape_.is_one_row()) {
        normalise_row(x, y, item * shape_.item_size());
      } else {
        normalise_groups(x, y, item * shape_.item_size());
      }
    }
  }

 private:
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  static constexpr double greatest_magnitude(std::span<const float> numbers) noexcept {
    float greatest = 0;
    for (const float number : numbers) {
      greatest = std::max({greatest, number, -number});
    }
    return greatest;
  }

  /// What takes standardised values to output codes. A loop copies it, so that its stores cannot seem to change it.
  struct output_stage {
    const std::int32_t* gains;
    const std::int32_t* offsets;
    int fraction_bits;

    REQUANT_ALWAYS_INLINE type operator()(type standardised, std::size_t i) const noexcept {
      return (lanes::high_product(standardised, lanes::load(gains + i)) + lanes::load(offsets + i)) >> fraction_bits;
    }
  };

  output_stage output_from(std::size_t channel) const noexcept {
    return {gains_ + channel, offsets_ + channel, fraction_bits_};
  }

  void normalise_row(const void* x, void* y, std::size_t start) const noexcept {
    value_block block;
    moments<std::int64_t> row;
    for_each_block(shape_.channels, [&](std::size_t first, std::size_t count) {
      read_(x, start + first, count, block);
      lane_moments<Arch> part;
      for (std::size_t i = 0; i < count; i += lanes::count) {
        part.add(lanes::load(&block[i]));
      }
      row += part.total();
    });
    const standardiser by = statistics_(row);
    for_each_block(shape_.channels, [&](std::size_t first, std::size_t count) {
      if (shape_.channels > value_block::length) read_(x, start + first, count, block);
      const output_stage output = output_from(first);
      for (std::size_t i = 0; i < count; i += lanes::count) {
        const type deviation = ((lanes::load(&block[i]) - by.mean) << by.shift) - by.mean_fraction;
        lanes::store(&block[i], output(lanes::high_product(deviation, type(by.factor)), i));
      }
      write_(block, count, y, start + first);
    });
  }

  void normalise_groups(const void* x, void* y, std::size_t start) const noexcept {
    normalise_in_strips<std::int64_t>(
        shape_, [&](std::size_t first, auto strip) { measure_strip(x, start + first, strip); }, statistics_,
        [&](std::size_t first, auto strip) { apply_to_strip(x, y, start, first, strip); });
  }

  void measure_strip(const void* x, std::size_t start, std::span<moments<std::int64_t>> strip) const noexcept {
    value_block block;
    const auto measure_positions = [&](std::size_t first, std::size_t count) {
      std::array<lane_moments<Arch>, strip_width / lanes::count> parts;
      for (std::size_t position = first; position < first + count; ++position) {
        read_(x, start + position * shape_.channels, strip.size(), block);
        for (std::size_t i = 0; i < strip.size(); i += lanes::count) {
          parts[i / lanes::count].add(lanes::load(&block[i]));
        }
      }
      for (std::size_t i = 0; i < strip.size(); i += lanes::count) {
        parts[i / lanes::count].add_to(strip.subspan(i));
      }
    };
    for_each_block(shape_.positions, measure_positions, 1 << 15);
  }

  void apply_to_strip(const void* x, void* y, std::size_t start, std::size_t channel,
                      std::span<const standardiser> strip) const noexcept {
    std::array<std::int32_t, strip_width> means{};
    std::array<std::int32_t, strip_width> steps{};
    std::array<std::int32_t, strip_width> fractions{};
    std::array<std::int32_t, strip_width> factors{};
    for (std::size_t i = 0; i < strip.size(); ++i) {
      means[i] = strip[i].mean;
      steps[i] = 1 << strip[i].shift;
      fractions[i] = strip[i].mean_fraction;
      factors[i] = strip[i].factor;
    }
    const output_stage output = output_from(channel);
    value_block block;
    for (std::size_t position = 0; position < shape_.positions; ++position) {
      const std::size_t first = start + position * shape_.channels + channel;
      read_(x, first, strip.size(), block);
      for (std::size_t i = 0; i < strip.size(); i += lanes::count) {
        const type centred = lanes::load(&block[i]) - lanes::load(&means[i]);
        const type deviation = centred * lanes::load(&steps[i]) - lanes::load(&fractions[i]);
        lanes::store(&block[i], output(lanes::high_product(deviation, lanes::load(&factors[i])), i));
      }
      write_(block, strip.size(), y, first);
    }
  }

  normalisation_shape shape_;
  group_statistics statistics_;
  block_reader<Arch> read_;
  block_writer<Arch> write_;
  const std::int32_t* gains_;
  const std::int32_t* offsets_;
  int fraction_bits_;  // of an output code, before its one rounding
  bool is_representable_;
};

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// Normalises codes as a `normalisation_shape` says, for groups of up to 2^26 elements. Making the kernel derives its
/// integer constants; calling it uses no float.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
class normalise {
 public:
  static constexpr std::size_t storage_size(const normalisation_shape& shape) noexcept {
    return detail::normalisation_storage(shape.channels);
  }

  /// `bias` may be empty. The kernel keeps its constants in `storage`, which must outlive it.
  constexpr normalise(const normalisation_shape& shape, affine in, affine out, std::span<const float> scale,
                      std::span<const float> bias, std::span<std::int32_t> storage,
                      code_range codes = Out::codes) noexcept
      : item_size_(shape.item_size()),
        kernel_(shape, in.scale, out.scale, scale, bias, storage,
                detail::block_reader<Arch>{dtype_of<storage_t<In>>, in.zero_point},
                detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {out.zero_point, codes}}) {
    REQUANT_ASSERT(item_size_ > 0 && shape.channels % shape.groups == 0 && In::codes.contains(in.zero_point));
    REQUANT_ASSERT(shape.group_size() <= detail::largest_group && shape.epsilon >= 0);
    REQUANT_ASSERT(scale.size() == shape.channels && storage.size() == storage_size(shape));
  }

  /// False if a scale or a bias is so many output codes that it had to be saturated.
  constexpr bool is_representable() const noexcept { return kernel_.is_representable(); }

  /// `x` holds whole items. With elements of one size, y may be x.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y) const noexcept {
    REQUANT_ASSERT(x.size() == y.size() && x.size() % item_size_ == 0);
    kernel_(x.data(), y.data(), x.size() / item_size_);
  }

 private:
  std::size_t item_size_;
  detail::integer_normalisation<Arch> kernel_;
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
