// Packing small codes into the bits of words, and back.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <requant/ops/lines.hpp>
#include <requant/ops/logic/family.hpp>
#include <requant/ops/operand_checks.hpp>

namespace requant {
namespace detail {

/// Each group of `digits` codes is one number in base `radix`, of `width` bits. The lowest digits and bits come first.
struct digit_layout {
  std::int64_t radix = 2;
  std::size_t digits = 1;
  std::size_t width = 1;
  std::size_t word_bits = 8;

  REQUANT_LAZY std::size_t words_for(std::size_t codes) const noexcept {
    return ceil_div(ceil_div(codes, digits) * width, word_bits);
  }

  /// `words` starts as zeros.
  REQUANT_LAZY void pack(line<const std::int64_t> codes, std::size_t count, line<std::int64_t> words) const {
    for (std::size_t first = 0, bit = 0; first < count; first += digits) {
      std::int64_t group = 0;
      for (std::size_t i = std::min(first + digits, count); i-- > first;) {
        require(codes[i] < radix, codes[i], " is not a digit in base ", radix);
        group = group * radix + codes[i];
      }
      for (std::size_t i = 0; i < width; ++i, ++bit) {
        words[bit / word_bits] |= (group >> i & 1) << bit % word_bits;
      }
    }
  }

  REQUANT_LAZY void unpack(line<const std::int64_t> words, std::size_t count, line<std::int64_t> codes) const noexcept {
    for (std::size_t first = 0, bit = 0; first < count; first += digits) {
      std::int64_t group = 0;
      for (std::size_t i = 0; i < width; ++i, ++bit) {
        group |= (words[bit / word_bits] >> bit % word_bits & 1) << i;
      }
      for (std::size_t i = first; i < std::min(first + digits, count); ++i, group /= radix) {
        codes[i] = group % radix;
      }
    }
  }
};

template <class Operator>
struct packer : Operator {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  digit_layout layout(dtype word) const {
    require(word == dtype::uint8 || word == dtype::uint32, "words must be uint8 or uint32, not ", word);
    require(this->bits ? !this->radix && !this->group_size : this->radix && this->group_size,
            "expected either 'bits', or 'radix' and 'group_size'");
    require(!this->bits || (1 <= *this->bits && *this->bits <= 8), "attribute 'bits' must be from 1 to 8");
    const std::int64_t base = this->bits ? std::int64_t{1} << *this->bits : *this->radix;
    const std::int64_t digits = this->group_size.value_or(1);
    require(2 <= base && base <= 256 && digits > 0, "attribute 'radix' or 'group_size' is out of range");
    std::int64_t groups = 1;
    for (std::int64_t i = 0; i < digits; ++i, groups *= base) {
      require(groups <= std::numeric_limits<std::int64_t>::max() / base, "a group does not fit 63 bits");
    }
    const auto width = static_cast<std::size_t>(std::bit_width(static_cast<std::uint64_t>(groups - 1)));
    return {base, static_cast<std::size_t>(digits), width, 8 * size_of(word)};
  }

  shape with_length(shape extents, std::size_t length) const {
    extents[resolve_axis(this->axis, extents.size())] = static_cast<std::int64_t>(length);
    return extents;
  }

  step convert_lines(const plan_context& context, digit_layout digits, bool packs) const {
    const axis_split from = split_operand(context.input(0), this->axis);
    const axis_split to = split_operand(context.output(0), this->axis);
    return [=](const frame& run) {
      std::ranges::fill(run.output<std::int64_t>(0), 0);
      for (std::size_t index = 0; index < from.outer * from.inner; ++index) {
        const line x(run.input<std::int64_t>(0), from, index);
        const line y(run.output<std::int64_t>(0), to, index);
        packs ? digits.pack(x, from.extent, y) : digits.unpack(x, to.extent, y);
      }
    };
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<pack, Lazy> : detail::packer<pack> {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.type == dtype::uint8, "codes must be uint8, not ", x.type);
    const dtype word = detail::dtype_numbered(output_type);
    context.set_output(0, word, with_length(x.extents, layout(word).words_for(detail::split_operand(x, axis).extent)));
  }

  step prepare(auto, plan_context& context) const {
    return convert_lines(context, layout(detail::dtype_numbered(output_type)), true);
  }
};

template <class Lazy>
struct definition<unpack, Lazy> : detail::packer<unpack> {
  using signatures = forms<signature<any_type, std::int64_t>>;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const std::size_t count = detail::element_count(shape{detail::single_number<std::int64_t>(context, 1)});
    const std::size_t words = layout(x.type).words_for(count);
    detail::require(words == detail::split_operand(x, axis).extent, count, " codes take ", words, " words");
    context.set_output(0, dtype::uint8, with_length(x.extents, count));
  }

  step prepare(auto, plan_context& context) const {
    const detail::digit_layout digits = layout(context.input(0).type);
    context.read_as(0, dtype::int64);
    return convert_lines(context, digits, false);
  }
};

}  // namespace ops
}  // namespace requant
