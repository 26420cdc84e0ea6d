// Softmax and log-softmax with 30-bit exponentials: any length of row, and outputs of up to 16 bits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <span>

#include <requant/kernels/code_blocks.hpp>
#include <requant/kernels/fixed_math.hpp>
#include <requant/kernels/softmax_rows.hpp>
#include <requant/quant/fixed_logarithm.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Multiplies a distance below a row's peak, in codes, by a real rate. Products beyond `limit` are only known to be
/// beyond it, which leaves the others all the bits of a lane. `limit` is at most 2^(28 - fraction_bits).
class distance_scale {
 public:
  constexpr distance_scale(double rate, double limit, int fraction_bits) noexcept
      : farthest_(static_cast<std::int32_t>(std::clamp(limit / rate, 0.0, 65534.0)) + 1),
        headroom_(31 - bit_length(farthest_)),
        rate_(to_fixed(std::min(rate, limit), fraction_bits + 32 - headroom_)) {}

  template <class Arch>
  REQUANT_ALWAYS_INLINE fixed_batch<Arch> times(fixed_batch<Arch> distance) const noexcept {
    using lanes = fixed_lanes<Arch>;
    using type = fixed_batch<Arch>;
    return lanes::high_product(lanes::min(distance, type(farthest_)) << headroom_, type(rate_));
  }

 private:
  std::int32_t farthest_;
  int headroom_;
  std::int32_t rate_;
};

/// The sum of e^(x - max x) over a row, which both functions start from.
template <class Arch>
class row_exponentials {
 public:
  /// What stands in a block for a masked position, and beyond the row's end.
  static constexpr std::int32_t absent = -(1 << 20);

  struct row {
    const void* x;
    std::size_t first;
    const std::uint8_t* keep;
    std::span<std::int32_t> space;  ///< for all of it, or else for one block at a time
    std::int32_t peak = absent;
    std::int64_t sum = 0;  ///< Q30
  };

  constexpr row_exponentials(std::size_t length, double input_scale, block_reader<Arch> read) noexcept
      : length_(length), read_(read), to_halvings_(input_scale * std::numbers::log2e, 31, 23) {}

  constexpr std::size_t length() const noexcept { return length_; }

  constexpr bool is_held_whole(const row& scores) const noexcept { return scores.space.size() >= length_; }

  constexpr std::span<std::int32_t> block_at(const row& scores, std::size_t first) const noexcept {
    return scores.space.subspan(is_held_whole(scores) ? first : 0);
  }

  /// Finds the row's peak and sum. A row that is held whole is left as its exponentials.
  void measure(row& scores) const noexcept {
    for_each_block(length_, [&](std::size_t first, std::size_t count) {
      const std::span<std::int32_t> block = block_at(scores, first);
      load(scores, first, count, block);
      type greatest(scores.peak);
      for (std::size_t i = 0; i < count; i += lanes::count) {
        greatest = lanes::max(greatest, lanes::load(&block[i]));
      }
      scores.peak = lanes::greatest(greatest);
    });
    for_each_block(length_, [&](std::size_t first, std::size_t count) {
      const std::span<std::int32_t> block = block_at(scores, first);
      if (!is_held_whole(scores)) load(scores, first, count, block);
      scores.sum += exponentiate(scores.peak, count, block);
    });
  }

  void load(const row& scores, std::size_t first, std::size_t count, std::span<std::int32_t> block) const noexcept {
    read_(scores.x, scores.first + first, count, block, absent);
    if (scores.keep == nullptr) return;
    const std::uint8_t* __restrict keep = scores.keep + first;
    for (std::size_t i = 0; i < count; ++i) {
      block[i] = absent + ((block[i] - absent) & -keep[i]);
    }
  }

  /// Replaces each score with e^(score - peak) in Q30, and returns their sum.
  std::int64_t exponentiate(std::int32_t peak, std::size_t count, std::span<std::int32_t> block) const noexcept {
    // In one loop, each result would wait on too long a chain of multiplications.
    const distance_scale to_halvings = to_halvings_;
    for (std::size_t i = 0; i < count; i += lanes::count) {
      const type score = lanes::load(&block[i]);
      const type is_absent = (score - type(absent + 1)) >> 31;
      lanes::store(&block[i], to_halvings.times<Arch>(type(peak) - score) | (is_absent & type(vanishing)));
    }
    type high_sum(0);
    type low_sum(0);
    for (std::size_t i = 0; i < count; i += lanes::count) {
      const type exponential = negative_exp2<Arch>(lanes::load(&block[i]));
      lanes::store(&block[i], exponential);
      high_sum += exponential >> 15;
      low_sum += exponential & type(0x7FFF);
    }
    return (std::int64_t{lanes::sum(high_sum)} << 15) + lanes::sum(low_sum);
  }

 private:
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  static constexpr std::int32_t vanishing = 32 << 23;  ///< so many halvings leave 0

  std::size_t length_;
  block_reader<Arch> read_;
  distance_scale to_halvings_;
};

/// A probability of 1 / length, in output codes above the zero point.
constexpr std::int32_t uniform_share(std::size_t length, double output_scale) noexcept {
  return std::min<std::int32_t>(to_fixed(1 / (static_cast<double>(length) * output_scale), 0), 1 << 16);
}

template <class Arch>
class precise_softmax {
 public:
  constexpr precise_softmax(std::size_t length, double input_scale, double output_scale, block_reader<Arch> read,
                            block_writer<Arch> write) noexcept
      : exponentials_(length, input_scale, read),
        write_(write),
        codes_per_unit_(multiplier::nearest(1 / output_scale)),
        uniform_(uniform_share(length, output_scale)) {}

  void operator()(const softmax_rows& rows) const noexcept {
    const std::size_t length = exponentials_.length();
    value_block own;
    const std::span<std::int32_t> space = rows.space.empty() ? std::span<std::int32_t>(own) : rows.space;
    for (std::size_t index = 0; index < rows.count; ++index) {
      typename row_exponentials<Arch>::row scores{rows.x, index * length, rows.mask_of<std::uint8_t>(index), space};
      exponentials_.measure(scores);
      for_each_block(length, [&](std::size_t first, std::size_t count) {
        const std::span<std::int32_t> block = exponentials_.block_at(scores, first);
        if (!exponentials_.is_held_whole(scores)) {
          exponentials_.load(scores, first, count, block);
          exponentials_.exponentiate(scores.peak, count, block);
        }
        if (scores.sum == 0) {
          std::fill_n(block.begin(), count, uniform_);
        } else {
          scale(divided(codes_per_unit_, scores.sum), count, block);
        }
        write_(block, count, rows.y, scores.first + first);
      });
    }
  }

 private:
  static void scale(multiplier factor, std::size_t count, std::span<std::int32_t> block) noexcept {
    using lanes = fixed_lanes<Arch>;
    const int shift = std::clamp<std::int32_t>(factor.shift - 32, 1, 31);
    for (std::size_t i = 0; i < count; i += lanes::count) {
      const fixed_batch<Arch> product = lanes::high_product(lanes::load(&block[i]), fixed_batch<Arch>(factor.mantissa));
      lanes::store(&block[i], (product + (1 << (shift - 1))) >> shift);
    }
  }

  row_exponentials<Arch> exponentials_;
  block_writer<Arch> write_;
  multiplier codes_per_unit_;
  std::int32_t uniform_;
};

/// y = -(max x - x) - ln(sum), with both terms in output codes of `fraction_bits` extra bits.
template <class Arch>
class precise_log_softmax {
 public:
  constexpr precise_log_softmax(std::size_t length, double input_scale, double output_scale, block_reader<Arch> read,
                                block_writer<Arch> write) noexcept
      : exponentials_(length, input_scale, read),
        write_(write),
        to_codes_(input_scale / output_scale, 1 << 16, fraction_bits),
        per_halving_(
            multiplier::nearest(std::numbers::ln2 / output_scale * power_of_two(fraction_bits - logarithm_bits))) {}

  void operator()(const softmax_rows& rows) const noexcept {
    using lanes = fixed_lanes<Arch>;
    using type = fixed_batch<Arch>;
    const std::size_t length = exponentials_.length();
    value_block block;
    for (std::size_t index = 0; index < rows.count; ++index) {
      typename row_exponentials<Arch>::row scores{rows.x, index * length, nullptr, block};
      exponentials_.measure(scores);
      const type at_peak((1 << (fraction_bits - 1)) - logarithm_of(scores.sum));
      for_each_block(length, [&](std::size_t first, std::size_t count) {
        exponentials_.load(scores, first, count, block);
        for (std::size_t i = 0; i < count; i += lanes::count) {
          const type drop = to_codes_.times<Arch>(type(scores.peak) - lanes::load(&block[i]));
          lanes::store(&block[i], (at_peak - drop) >> fraction_bits);
        }
        write_(block, count, rows.y, scores.first + first);
      });
    }
  }

 private:
  static constexpr int fraction_bits = 12;

  std::int32_t logarithm_of(std::int64_t sum) const noexcept {
    const std::int64_t halvings =
        fixed_log2(multiplier{static_cast<std::int32_t>(leading_bits(sum)), 61 - bit_length(sum)});
    const int shift = std::clamp<std::int32_t>(per_halving_.shift, 0, 62);
    return static_cast<std::int32_t>(
        std::min<std::int64_t>(shift_right_rounded(halvings * per_halving_.mantissa, shift), 1 << 28));
  }

  row_exponentials<Arch> exponentials_;
  block_writer<Arch> write_;
  distance_scale to_codes_;
  multiplier per_halving_;
};

}  // namespace requant::detail::inline REQUANT_TARGET
