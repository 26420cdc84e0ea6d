// Packing small codes into the bits of words, and back.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <requant/kernels/digits.hpp>
#include <requant/ops/lines.hpp>
#include <requant/ops/logic/family.hpp>
#include <requant/ops/operand_checks.hpp>

namespace requant {
namespace detail {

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
    return [digits = layout(detail::dtype_numbered(output_type)),
            around = detail::split_operand(context.input(0), axis)](const frame& run) {
      if (const auto bad =
              kernels::pack_digits(digits, around, run.input<std::int64_t>(0), run.output<std::int64_t>(0))) {
        detail::fail(bad->found, " is not a digit in base ", bad->limit);
      }
    };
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
    const digit_layout digits = layout(context.input(0).type);
    context.read_as(0, dtype::int64);
    return [digits, around = detail::split_operand(context.output(0), axis)](const frame& run) {
      kernels::unpack_digits(digits, around, run.input<std::int64_t>(0), run.output<std::int64_t>(0));
    };
  }
};

}  // namespace ops
}  // namespace requant
