// Attention and rotary embeddings, in the integers of a quantized model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <requant/compass/ir/rules/attention.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// Compass scales the products of codes by factors in float32, and takes no zero point off.
REQUANT_LAZY void exact_rotary_embedding(layer_import& in) {
  const rotary_operands given(in);
  const auto channels = [&](std::int64_t first, std::int64_t end) {
    return term(in, in.slice(given.x, 3, in.integers({first}), in.integers({end})));
  };
  const auto factor = [&](const char* key) { return term(in, in.real(in.layer.real(key))); };
  const auto turned = [&](value_id cos, value_id sin) {
    return term(in, rotate_pairs(in, channels(0, given.rotated), cos, sin, 0, in.layer.flag("interleaved", false)));
  };
  term y = turned(given.cos, in.real(0)) * factor("rotate_rescale_cos") +
           turned(in.real(0), given.sin) * factor("rotate_rescale_sin");
  if (given.rotated < given.width)
    y = y.with(in.concat({y, channels(given.rotated, given.width) * factor("not_rotate_rescale")}, 3));
  const term codes(in, in.cast(y.apply(ops::round::name), dtype::int64));
  in.set_top(0, codes.within(in.layer.top().codes).shaped(in.layer.bottom(0).extents));
}

/// The keys lose their mean, the scores have `qxk_bits`, and the shares of the values 8 bits.
REQUANT_LAZY void exact_attention(layer_import& in) {
  const layer& source = in.layer;
  source.choice("impl_method", {"VANILLA_ATTN"}, "VANILLA_ATTN");
  const std::int64_t heads = extents_of(source.bottom(0), 4)[1];
  const auto operand = [&](std::size_t index, const char* flag) {
    const std::int64_t own = extents_of(source.bottom(index), 4)[1];
    require(own > 0 && heads % own == 0, heads, " heads of queries cannot share ", own);
    const term each = steps_of(in, index).gathered(term(in, counting(in, 0, heads)) / (heads / own), 1);
    return source.flag(flag) ? each.permuted({0, 1, 3, 2}) : each;
  };
  // Each stage has a constant of factors, and a multiplier that is written as real numbers.
  const auto stage = [&](const term& x, std::string_view name, std::int64_t more_shift = 0) {
    const term factors = stored_term(in, text(name, "_dqd"));
    return (x * factors * number_in(source, text(name, "_scale_value")))
        .rounded_by(number_in(source, text(name, "_shift_value")) + more_shift);
  };

  const term keys = operand(1, "trans_k");
  const std::int64_t length = keys.extents().back();
  require(length > 0, "there are no keys");
  const term smooth = stage(keys - keys.sum({3}).nearest_quotient(length), "smoothed_k")
                          .within(code_range::of_width(source.bottom(1).format.bits, true));
  const auto bits = static_cast<int>(integer_within(source, "qxk_bits", {2, 24}));
  term scores =
      stage(operand(0, "trans_q").apply(ops::matmul::name, {smooth}), "qxk").within(code_range::of_width(bits, true));
  if (source.flag("with_mask", false))
    scores = scores + (codes_of(in, 3) << std::max(bits - source.bottom(3).format.bits, 0));
  const term powers = (scores - scores.greatest({3}) + ((1 << bits) - 1)).at_least(0).through("lut", bits);
  const term shares = (powers * 256 / powers.sum({3}).at_least(1)).at_most(255);
  in.set_top(0, stage(shares.apply(ops::matmul::name, {operand(2, "trans_v")}), "pxv", 8).within(source.top().codes));
}

}  // namespace requant::detail::compass
