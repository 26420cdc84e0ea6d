// Softmax of short rows to 8 bits. e^-d is a product of 15-bit factors, one for each hexadecimal digit of d, and a
// table of 16 factors fits in a byte shuffle.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include <requant/kernels/fixed_math.hpp>
#include <requant/kernels/softmax_precise.hpp>
#include <requant/kernels/softmax_rows.hpp>
#include <requant/quant/encoding.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Codes are handled as unsigned: flipping the top bit of a signed one keeps its order.
struct byte_softmax_constants {
  /// An exponential below 2^-16 is lost, and this many of them come to 2^-7 of the sum.
  static constexpr std::size_t longest_row = 512;

  /// e^(-i * 16^digit * input_scale) in Q15, as low and high bytes.
  struct digit_table {
    std::array<std::uint8_t, 16> low;
    std::array<std::uint8_t, 16> high;
  };

  /// Takes a row's exponentials to output codes with two `multiply_q15`: a mantissa, then a power of two.
  struct row_factor {
    std::int16_t mantissa;
    std::int16_t step;
    std::int16_t base;  ///< added last
  };

  std::size_t length = 0;
  std::array<digit_table, 4> digits{};
  multiplier codes_per_unit;
  std::uint16_t input_flip = 0;
  std::uint8_t output_flip = 0;
  std::uint8_t zero = 0;
  std::uint8_t uniform = 0;
  std::uint8_t highest = 0;

  static constexpr bool suits(std::size_t length, float output_scale) noexcept {
    return length <= longest_row && output_scale >= 0x1p-11F;
  }

  static constexpr byte_softmax_constants of(std::size_t length, dtype in_type, double input_scale, dtype out_type,
                                             encoding out) noexcept {
    const int lift = sign_bit(out_type);
    const std::int32_t zero = out.map.zero_point + lift;
    return {.length = length,
            .digits = tables_for(input_scale),
            .codes_per_unit = multiplier::nearest(1.0 / out.map.scale),
            .input_flip = sign_bit(in_type),
            .output_flip = static_cast<std::uint8_t>(lift),
            .zero = static_cast<std::uint8_t>(zero),
            .uniform = static_cast<std::uint8_t>(
                out.codes.clamp(out.map.zero_point + uniform_share(length, out.map.scale)) + lift),
            .highest = static_cast<std::uint8_t>(out.codes.max + lift)};
  }

  static constexpr std::uint16_t sign_bit(dtype type) noexcept {
    if (type == dtype::int8) return 0x80;
    return type == dtype::int16 ? 0x8000 : 0;
  }

  static constexpr std::array<digit_table, 4> tables_for(double input_scale) noexcept {
    std::array<digit_table, 4> tables{};
    for (int digit = 0; digit < 4; ++digit) {
      for (int i = 0; i < 16; ++i) {
        const std::int32_t halvings = to_fixed((i << (4 * digit)) * input_scale * std::numbers::log2e, 23);
        const auto factor = std::min<std::int64_t>(shift_right_rounded(negative_exp2<scalar>(halvings), 15), 0x7FFF);
        tables[digit].low[i] = static_cast<std::uint8_t>(factor);
        tables[digit].high[i] = static_cast<std::uint8_t>(factor >> 8);
      }
    }
    return tables;
  }

  /// A sum of zero is that of a fully masked row.
  constexpr row_factor factor_for(std::int32_t sum) const noexcept {
    if (sum == 0) return {0, 0, uniform};
    const multiplier factor = divided(codes_per_unit, sum);
    return {static_cast<std::int16_t>(factor.mantissa >> 16),
            static_cast<std::int16_t>(0x8000 >> std::min<std::int32_t>(factor.shift - 31, 16)), zero};
  }
};

/// The specification of `byte_softmax_vectors`.
template <class Code>
void byte_softmax_scalar(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept {
  const auto of_digit = [&](int digit, int distance) {
    const int index = (distance >> (4 * digit)) & 15;
    return static_cast<std::int16_t>(constants.digits[digit].low[index] | constants.digits[digit].high[index] << 8);
  };
  const auto of_byte = [&](int byte, int distance) {
    return multiply_q15(of_digit(2 * byte, distance), of_digit(2 * byte + 1, distance));
  };
  const std::size_t length = constants.length;
  std::array<std::int16_t, byte_softmax_constants::longest_row> exponentials;
  for (std::size_t row = 0; row < rows.count; ++row) {
    const Code* x = static_cast<const Code*>(rows.x) + row * length;
    std::uint8_t* y = static_cast<std::uint8_t*>(rows.y) + row * length;
    const bool* keep = rows.mask_of<bool>(row);
    int peak = 0;
    for (std::size_t i = 0; i < length; ++i) {
      if (keep == nullptr || keep[i]) peak = std::max(peak, x[i] ^ constants.input_flip);
    }
    std::int32_t sum = 0;
    for (std::size_t i = 0; i < length; ++i) {
      const int distance = peak - (x[i] ^ constants.input_flip);
      exponentials[i] = keep == nullptr || keep[i] ? of_byte(0, distance) : std::int16_t{0};
      if constexpr (sizeof(Code) == 2) exponentials[i] = multiply_q15(exponentials[i], of_byte(1, distance));
      sum += exponentials[i];
    }
    const auto [mantissa, step, base] = constants.factor_for(sum);
    for (std::size_t i = 0; i < length; ++i) {
      const int code = multiply_q15(multiply_q15(exponentials[i], mantissa), step) + base;
      y[i] = static_cast<std::uint8_t>(std::min<int>(code, constants.highest) ^ constants.output_flip);
    }
  }
}

/// For rows of at least one batch, whose last batch overlaps the one before it. Several rows go through each stage in
/// turn, so that one row's reductions and division overlap another's.
template <class Code, bool HasMask, class Arch>
class byte_softmax_vectors {
 public:
  byte_softmax_vectors(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept
      : constants_(constants), rows_(rows), length_(constants.length), batches_(ceil_div(length_, width)) {
    std::array<std::uint8_t, width> is_new{};
    std::fill(is_new.begin() + (batches_ * width - length_), is_new.end(), 0xFF);
    const bytes flags = reordered(bytes::load_unaligned(is_new.data()));
    is_new_in_last_ = join_bytes(flags, flags);
  }

  void run() const noexcept {
    std::array<word_pair<Arch>, 2 * byte_softmax_constants::longest_row / width> exponentials;
    std::array<Code, most_rows> peaks;
    std::array<std::int32_t, most_rows> sums;
    std::array<byte_softmax_constants::row_factor, most_rows> factors;
    const std::size_t group = std::min(most_rows, exponentials.size() / batches_);
    for (std::size_t first = 0; first < rows_.count; first += group) {
      const std::size_t count = std::min(group, rows_.count - first);
      for (std::size_t i = 0; i < count; ++i) {
        peaks[i] = peak_of(row_at(first + i));
      }
      for (std::size_t i = 0; i < count; ++i) {
        sums[i] = exponentiate(row_at(first + i), peaks[i], &exponentials[i * batches_]);
      }
      for (std::size_t i = 0; i < count; ++i) {
        factors[i] = constants_.factor_for(sums[i]);
      }
      for (std::size_t i = 0; i < count; ++i) {
        store(&exponentials[i * batches_], factors[i], static_cast<std::uint8_t*>(rows_.y) + (first + i) * length_);
      }
    }
  }

 private:
  using bytes = batch<std::uint8_t, Arch>;
  using words = batch<std::int16_t, Arch>;
  using codes = batch<Code, Arch>;

  static constexpr std::size_t width = bytes::size;
  static constexpr std::size_t most_rows = 8;

  struct row {
    const Code* x;
    const std::uint8_t* keep;

    /// All ones where the mask is false.
    bytes is_absent(std::size_t i) const noexcept { return bytes::load_unaligned(keep + i) - bytes(1); }
  };

  row row_at(std::size_t index) const noexcept {
    return {static_cast<const Code*>(rows_.x) + index * length_,
            HasMask ? rows_.mask_of<std::uint8_t>(index) : nullptr};
  }

  /// Bytes packed from 16-bit scores are in join order. These take other bytes to that order, and those back.
  static bytes reordered(bytes lanes) noexcept { return sizeof(Code) == 2 ? to_join_order(lanes) : lanes; }
  static bytes in_order(bytes lanes) noexcept { return sizeof(Code) == 2 ? from_join_order(lanes) : lanes; }

  static word_pair<Arch> product(const word_pair<Arch>& a, const word_pair<Arch>& b) noexcept {
    return {multiply_q15(a[0], b[0]), multiply_q15(a[1], b[1])};
  }

  Code peak_of(row scores) const noexcept {
    const auto flip = static_cast<Code>(constants_.input_flip);
    const auto ordered = [&](std::size_t i) { return codes::load_unaligned(scores.x + i) ^ codes(flip); };
    const auto kept = [&](std::size_t i) {
      if constexpr (sizeof(Code) == 1) {
        return HasMask ? ordered(i) & ~scores.is_absent(i) : ordered(i);
      } else if constexpr (HasMask) {
        const bytes flags = reordered(scores.is_absent(i));
        const word_pair<Arch> is_absent = join_bytes(flags, flags);
        return xsimd::max(ordered(i) & ~reinterpret<Code>(is_absent[0]),
                          ordered(i + codes::size) & ~reinterpret<Code>(is_absent[1]));
      } else {
        return xsimd::max(ordered(i), ordered(i + codes::size));
      }
    };
    codes peak = kept(length_ - width);
    for (std::size_t i = 0; i < length_ - width; i += width) {
      peak = xsimd::max(peak, kept(i));
    }
    return greatest_lane(peak) ^ flip;
  }

  /// The factors for one byte of the distance. An index with its top bit set gives zero.
  word_pair<Arch> of_byte(int byte, bytes distance, bytes is_absent) const noexcept {
    const auto of_digit = [&](int digit, bytes index) {
      const auto& table = constants_.digits[digit];
      return join_bytes(byte_table<16, Arch>(table.low.data())(index), byte_table<16, Arch>(table.high.data())(index));
    };
    const bytes upper_digit = reinterpret<std::uint8_t>(reinterpret<std::uint16_t>(distance) >> 4) & bytes(15);
    return product(of_digit(2 * byte, (distance & bytes(15)) | is_absent), of_digit(2 * byte + 1, upper_digit));
  }

  word_pair<Arch> exponentials_at(row scores, codes peak, std::size_t i) const noexcept {
    const bytes is_absent = HasMask ? reordered(scores.is_absent(i)) : bytes(0);
    const codes distance = peak - codes::load_unaligned(scores.x + i);
    if constexpr (sizeof(Code) == 1) {
      return of_byte(0, distance, is_absent);
    } else {
      const codes rest = peak - codes::load_unaligned(scores.x + i + codes::size);
      const auto packed = [](codes a, codes b) {
        return pack_bytes(word_pair<Arch>{reinterpret<std::int16_t>(a), reinterpret<std::int16_t>(b)});
      };
      return product(of_byte(0, packed(distance & codes(0xFF), rest & codes(0xFF)), is_absent),
                     of_byte(1, packed(distance >> 8, rest >> 8), bytes(0)));
    }
  }

  /// Returns the sum of the row's exponentials.
  std::int32_t exponentiate(row scores, Code peak, word_pair<Arch>* exponentials) const noexcept {
    const auto sum_of = [](words a, words b) { return Arch::dot_pairs(a, words(1)) + Arch::dot_pairs(b, words(1)); };
    const word_pair<Arch> last = exponentials_at(scores, codes(peak), length_ - width);
    batch<std::int32_t, Arch> total = sum_of(last[0] & is_new_in_last_[0], last[1] & is_new_in_last_[1]);
    for (std::size_t i = 0; i < length_ - width; i += width, ++exponentials) {
      const auto [low, high] = exponentials_at(scores, codes(peak), i);
      total += sum_of(low, high);
      *exponentials = {low, high};
    }
    *exponentials = {last[0], last[1]};
    return sum_lanes(total);
  }

  void store(const word_pair<Arch>* exponentials, byte_softmax_constants::row_factor factor,
             std::uint8_t* y) const noexcept {
    const auto scaled = [&](words values) {
      return multiply_q15(multiply_q15(values, words(factor.mantissa)), words(factor.step));
    };
    const bytes headroom(static_cast<std::uint8_t>(constants_.highest - factor.base));
    const bytes base(static_cast<std::uint8_t>(factor.base ^ constants_.output_flip));
    const auto store_next = [&](std::size_t i) {
      const bytes packed = pack_bytes(word_pair<Arch>{scaled((*exponentials)[0]), scaled((*exponentials)[1])});
      (xsimd::min(in_order(packed), headroom) + base).store_unaligned(y + i);
      ++exponentials;
    };
    for (std::size_t i = 0; i < length_ - width; i += width) {
      store_next(i);
    }
    store_next(length_ - width);
  }

  const byte_softmax_constants& constants_;
  softmax_rows rows_;
  std::size_t length_;
  std::size_t batches_;
  word_pair<Arch> is_new_in_last_;
};

template <class Code, class Arch>
REQUANT_FLATTEN void byte_softmax(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept {
  if constexpr (has_byte_table<Arch>) {
    if (constants.length >= batch<std::uint8_t, Arch>::size) {
      return rows.mask == nullptr ? byte_softmax_vectors<Code, false, Arch>(constants, rows).run()
                                  : byte_softmax_vectors<Code, true, Arch>(constants, rows).run();
    }
  }
  if constexpr (has_narrower<Arch>) {
    byte_softmax<Code, typename Arch::narrower>(constants, rows);
  } else {
    byte_softmax_scalar<Code>(constants, rows);
  }
}

}  // namespace requant::detail::inline REQUANT_TARGET
