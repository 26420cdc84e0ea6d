// Softmax of short rows to 8 bits. e^-d is a product of 15-bit factors, one for each hexadecimal digit of d, and a
// table of 16 factors fits in a byte shuffle.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <span>

#include <requant/kernels/fixed_math.hpp>
#include <requant/kernels/softmax_precise.hpp>
#include <requant/kernels/softmax_rows.hpp>
#include <requant/quant/encoding.hpp>
#include <requant/simd/byte_planes.hpp>
#include <requant/simd/greatest_lane.hpp>
#include <requant/simd/lookup.hpp>
#include <requant/simd/word_product.hpp>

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
            .uniform = static_cast<std::uint8_t>(std::min(zero + uniform_share(length, out.map.scale), 255)),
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
            static_cast<std::int16_t>(0x8000 >> std::min(factor.shift - 31, 16)), zero};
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

/// Takes several rows through each stage in turn, so that one row's reductions and division overlap another's.
template <class Code, class Arch>
class byte_softmax_vectors {
 public:
  byte_softmax_vectors(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept
      : constants_(constants), rows_(rows), length_(constants.length), pieces_per_row_(ceil_div(length_, width)) {
    std::array<std::uint8_t, width> beyond{};
    std::fill(beyond.begin() + (length_ - (pieces_per_row_ - 1) * width), beyond.end(), 0xFF);
    beyond_row_ = bytes::load_unaligned(beyond.data());
  }

  void run() noexcept {
    const std::size_t group = std::min(most_rows, pieces_.size() / pieces_per_row_);
    for (std::size_t first = 0; first < rows_.count; first += group) {
      const std::size_t count = std::min(group, rows_.count - first);
      std::array<Code, most_rows> peaks;
      std::array<byte_softmax_constants::row_factor, most_rows> factors;
      for (std::size_t i = 0; i < count; ++i) {
        peaks[i] = load_row(first + i, &pieces_[i * pieces_per_row_]);
      }
      for (std::size_t i = 0; i < count; ++i) {
        factors[i] = constants_.factor_for(exponentiate(peaks[i], &pieces_[i * pieces_per_row_]));
      }
      for (std::size_t i = 0; i < count; ++i) {
        store_row(&pieces_[i * pieces_per_row_], factors[i], first + i, (count - i) * length_);
      }
    }
  }

 private:
  using bytes = batch<std::uint8_t, Arch>;
  using words = batch<std::int16_t, Arch>;
  using codes = batch<Code, Arch>;

  static constexpr std::size_t width = bytes::size;
  static constexpr std::size_t most_rows = 8;

  /// `width` positions of a row. Wide scores are in order, which puts the bytes made from them in join order.
  struct piece {
    std::array<codes, sizeof(Code)> scores;
    bytes is_absent;
    word_pair<Arch> exponentials;
  };

  static bytes reordered(bytes lanes) noexcept { return sizeof(Code) == 2 ? swap_join_order(lanes) : lanes; }

  /// A batch from `source`, which has `available` elements.
  template <class T>
  static batch<T, Arch> load(const T* source, std::size_t available) noexcept {
    if (available >= batch<T, Arch>::size) return batch<T, Arch>::load_unaligned(source);
    std::array<T, batch<T, Arch>::size> padded{};
    std::memcpy(padded.data(), source, available * sizeof(T));
    return batch<T, Arch>::load_unaligned(padded.data());
  }

  /// Returns the row's peak. The last piece may read into the next row, and marks what it finds there as absent.
  Code load_row(std::size_t row, piece* pieces) const noexcept {
    const Code* x = static_cast<const Code*>(rows_.x) + row * length_;
    const auto* keep = rows_.mask_of<std::uint8_t>(row);
    const std::size_t length = length_;
    const std::size_t available = (rows_.count - row) * length;
    const codes flip(static_cast<Code>(constants_.input_flip));
    codes peak(0);
    for (std::size_t i = 0; i < length; i += width, ++pieces) {
      bytes is_absent = i + width > length ? beyond_row_ : bytes(0);
      if (keep != nullptr) is_absent |= load(keep + i, length - i) - bytes(1);
      is_absent = reordered(is_absent);
      pieces->is_absent = is_absent;
      for (std::size_t half = 0; half < sizeof(Code); ++half) {
        const std::size_t start = std::min(i + half * codes::size, available);
        const codes scores = load(x + start, available - start) ^ flip;
        pieces->scores[half] = scores;
        if constexpr (sizeof(Code) == 1) {
          peak = xsimd::max(peak, scores & ~is_absent);
        } else {
          peak = xsimd::max(peak, scores & ~reinterpret<Code>(join_bytes(is_absent, is_absent)[half]));
        }
      }
    }
    return greatest_lane(peak);
  }

  /// The factors of one byte of the distance. An index with its top bit set gives zero.
  REQUANT_ALWAYS_INLINE word_pair<Arch> of_byte(int byte, bytes distance, bytes is_absent) const noexcept {
    const auto of_digit = [&](int digit, bytes index) {
      const auto& table = constants_.digits[digit];
      return join_bytes(byte_table<16, Arch>(table.low.data())(index), byte_table<16, Arch>(table.high.data())(index));
    };
    const bytes upper_digit = reinterpret<std::uint8_t>(reinterpret<std::uint16_t>(distance) >> 4) & bytes(15);
    return product(of_digit(2 * byte, (distance & bytes(15)) | is_absent), of_digit(2 * byte + 1, upper_digit));
  }

  REQUANT_ALWAYS_INLINE static word_pair<Arch> product(const word_pair<Arch>& a, const word_pair<Arch>& b) noexcept {
    return {multiply_q15(a[0], b[0]), multiply_q15(a[1], b[1])};
  }

  /// Returns the sum of the row's exponentials.
  std::int32_t exponentiate(Code peak, piece* pieces) const noexcept {
    using sums = batch<std::uint32_t, Arch>;
    sums total(0);
    for (piece& part : std::span(pieces, pieces_per_row_)) {
      word_pair<Arch> exponentials;
      if constexpr (sizeof(Code) == 1) {
        exponentials = of_byte(0, codes(peak) - part.scores[0], part.is_absent);
      } else {
        const codes first = codes(peak) - part.scores[0];
        const codes second = codes(peak) - part.scores[1];
        const auto packed = [](codes a, codes b) {
          return pack_bytes(word_pair<Arch>{reinterpret<std::int16_t>(a), reinterpret<std::int16_t>(b)});
        };
        exponentials = product(of_byte(0, packed(first & codes(0xFF), second & codes(0xFF)), part.is_absent),
                               of_byte(1, packed(first >> 8, second >> 8), bytes(0)));
      }
      part.exponentials[0] = exponentials[0];
      part.exponentials[1] = exponentials[1];
      const sums pairs = reinterpret<std::uint32_t>(exponentials[0] + exponentials[1]);
      total += (pairs & sums(0xFFFF)) + (pairs >> 16);
    }
    return static_cast<std::int32_t>(sum_lanes(total));
  }

  /// The last piece may spill into rows that are loaded and still to be stored, which end after `room` elements.
  void store_row(const piece* pieces, byte_softmax_constants::row_factor factor, std::size_t row,
                 std::size_t room) const noexcept {
    const auto scaled = [mantissa = words(factor.mantissa), step = words(factor.step),
                         base = words(factor.base)](words exponentials) {
      return multiply_q15(multiply_q15(exponentials, mantissa), step) + base;
    };
    std::uint8_t* y = static_cast<std::uint8_t*>(rows_.y) + row * length_;
    const std::size_t length = length_;
    const bytes highest(constants_.highest);
    const bytes flip(constants_.output_flip);
    for (std::size_t i = 0; i < length; i += width, ++pieces) {
      const bytes packed =
          pack_bytes(word_pair<Arch>{scaled(pieces->exponentials[0]), scaled(pieces->exponentials[1])});
      const bytes result = xsimd::min(reordered(packed), highest) ^ flip;
      if (i + width <= room) {
        result.store_unaligned(y + i);
      } else {
        std::array<std::uint8_t, width> last;
        result.store_unaligned(last.data());
        std::memcpy(y + i, last.data(), length - i);
      }
    }
  }

  std::array<piece, 2 * byte_softmax_constants::longest_row / width> pieces_;
  bytes beyond_row_;
  const byte_softmax_constants constants_;
  const softmax_rows rows_;
  std::size_t length_;
  std::size_t pieces_per_row_;
};

template <class Code, class Arch>
[[gnu::flatten]] void byte_softmax(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept {
  if constexpr (has_byte_table<Arch>) {
    byte_softmax_vectors<Code, Arch>(constants, rows).run();
  } else {
    byte_softmax_scalar<Code>(constants, rows);
  }
}

}  // namespace requant::detail::inline REQUANT_TARGET
