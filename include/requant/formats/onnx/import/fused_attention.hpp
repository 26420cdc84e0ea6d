// Import rules for ONNX Runtime's attention operators, and for its rotary embedding.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <requant/core/function_ref.hpp>
#include <requant/formats/onnx/import/fused_heads.hpp>

namespace requant::detail::onnx {

// ---- Attention ----

/// Gives the projection of the input on the columns of the weights from `start` up to `end`.
using column_projection = function_ref<value_id(value_id start, value_id end)>;

/// What Attention and QAttention share. Input 1 has the weights of queries, keys and values side by side, and input 2
/// their biases. Each gets a product of its own, and with that a range of its own. `past` is [2, B, H, P, D].
REQUANT_LAZY void import_projected_attention(node_import& in, column_projection project, score_operands given,
                                             value_id past) {
  const node_builder make = in.make();
  take_default(in, "do_rotary", std::int64_t{0});
  take_default(in, "past_present_share_buffer", std::int64_t{0});
  const std::int64_t count = take_heads(in, "num_heads");
  const std::int64_t columns = known_width(in.builder().model, in.input(1)).value_or(0);
  require(columns > 0, "input 'weights' must have a known shape");
  const shape widths = in.take("qkv_hidden_sizes", shape(3, columns / 3));
  const auto fits = [&](std::int64_t width) { return 0 < width && width < columns && width % count == 0; };
  require(widths.size() == 3 && std::ranges::all_of(widths, fits) && widths[0] + widths[1] + widths[2] == columns,
          "weights with ", columns, " columns do not split into ", widths, " for ", count, " heads");

  std::int64_t taken = 0;
  const auto next_part = [&](std::int64_t width) {
    const value_id start = make.integers({taken});
    taken += width;
    const value_id end = make.integers({taken});
    value_id part = project(start, end);
    if (in.has_input(2)) part = make(ops::add::name, {part, make.slice(in.input(2), 0, start, end)});
    return swap_heads(make, split_heads(make, part, count));
  };
  attention_heads heads{next_part(widths[0]), next_part(widths[1]), next_part(widths[2]), false, widths[0] / count};
  if (past != no_value) {
    given.past_keys = make(ops::gather::name, {past, make.integer(0)});
    heads.keys = make.concat({given.past_keys, heads.keys}, 2);
    heads.values = make.concat({make(ops::gather::name, {past, make.integer(1)}), heads.values}, 2);
  }
  in.set_output(0, masked_attention(in, make, heads, given));
  in.set_output(1, make.concat({make.unsqueeze(heads.keys, {0}), make.unsqueeze(heads.values, {0})}));
  require_no_attributes(in);
}

/// (input, weights, bias?, mask?, past?, attention bias?) -> (output, present?)
REQUANT_LAZY void import_fused_attention(node_import& in) {
  refuse_inputs_from(in, 6, {"past_sequence_length"});
  take_default(in, "rotary_embedding_dim", std::int64_t{0});
  const node_builder make = in.make();
  const auto project = [&](value_id start, value_id end) {
    return make(ops::matmul::name, {in.input(0), make.slice(in.input(1), 1, start, end)});
  };
  import_projected_attention(in, project, {in.optional_input(3), in.optional_input(5)}, in.optional_input(4));
}

// ---- MultiHeadAttention ----

/// (query, key, value, bias?, mask?, attention bias?, past keys?, past values?) -> (output, keys?, values?)
REQUANT_LAZY void import_multi_head_attention(node_import& in) {
  refuse_inputs_from(in, 8, {"past_sequence_length", "cache_indirection"});
  require(in.has_input(1) && in.has_input(2), "inputs 'key' and 'value' must be given, and not packed into another");
  require(in.has_input(6) == in.has_input(7), "past keys and past values go together");
  const node_builder make = in.make();
  const std::int64_t count = take_heads(in, "num_heads");
  const value_id width = width_of(in, make, in.input(0));
  const auto part = [&](std::size_t index) {
    value_id x = in.input(index);
    // Keys and values that come by head have had their bias.
    if (in.has_input(3) && in.builder().rank(x) != 4) {
      const value_id start = make(ops::mul::name, {width, make.integer(static_cast<std::int64_t>(index))});
      const value_id end = index == 2 ? make.extent(in.input(3), 0) : make(ops::add::name, {start, width});
      x = make(ops::add::name, {x, make.slice(in.input(3), 0, start, end)});
    }
    if (index == 0 || in.has_input(6) || x != in.input(index)) in.builder().note_rank(x, 3);
    x = by_head(in, make, x, count);
    return index > 0 && in.has_input(5 + index) ? make.concat({in.input(5 + index), x}, 2) : x;
  };
  const attention_heads heads{part(0), part(1), part(2), false, head_width(in, in.input(0), count)};
  const score_operands given{in.optional_input(4), in.optional_input(5), in.optional_input(6)};
  in.set_output(0, masked_attention(in, make, heads, given));
  in.set_output(1, heads.keys);
  in.set_output(2, heads.values);
  require_no_attributes(in);
}

// ---- RotaryEmbedding ----

/// The position of each token of a sequence of `length`. `ids` has them all, or is a list of one: that of the first.
REQUANT_LAZY value_id token_positions(const node_builder& make, value_id ids, value_id length) {
  const value_id steps = make(ops::mul::name, {make.count_to(length), is_list(make, ids)});
  return make(ops::add::name, {make.cast(ids, dtype::int64), steps});
}

/// The rows of the caches of cosines and sines for the positions [B, S], which turn the heads [B, S, H, D].
class rotation {
 public:
  REQUANT_LAZY rotation(const node_import& in, const node_builder& make, std::size_t first_cache, value_id positions)
      : make_(make),
        pairs_(known_width(in.builder().model, in.input(first_cache))),
        cos_(make.unsqueeze(make(ops::gather::name, {in.input(first_cache), positions}), {2})),
        sin_(make.unsqueeze(make(ops::gather::name, {in.input(first_cache + 1), positions}), {2})) {}

  /// Turns as many channels as the caches serve. `width` is D, if that is known.
  REQUANT_LAZY value_id of_leading_channels(value_id x, std::optional<std::int64_t> width, bool is_interleaved) const {
    if (pairs_ && width && *width / 2 == *pairs_ && *width % 2 == 0) return of_all_channels(x, is_interleaved);
    const value_id end = make_(ops::mul::name, {make_.extent(cos_, 3), make_.integer(2)});
    const value_id turned = of_all_channels(make_.slice(x, 3, make_.integers({0}), end), is_interleaved);
    return make_.concat({turned, make_.slice(x, 3, end, make_.extent(x, 3))}, 3);
  }

  REQUANT_LAZY value_id of_all_channels(value_id x, bool is_interleaved) const {
    return rotate_pairs(make_, x, cos_, sin_, 0, is_interleaved);
  }

 private:
  const node_builder& make_;
  std::optional<std::int64_t> pairs_;
  value_id cos_;
  value_id sin_;
};

/// (x, position ids, cosines, sines). x is [B, S, H * D] or [B, H, S, D], and no attribute tells which. So any heads
/// that lie before the tokens are counted as samples.
REQUANT_LAZY value_id fused_rotary_embedding(node_import& in, const node_builder& make) {
  take_default(in, "scale", 1.0F);
  take_default(in, "is_packed_batching", std::int64_t{0});
  const bool turns_all = in.take("rotary_embedding_dim", std::int64_t{0}) == 0;
  const bool is_interleaved = in.take("interleaved", false);
  const value_id x = in.input(0);
  const value_id outer = outer_heads(make, x);
  const value_id length = make.extent(x, -2);
  const value_id row = make.extent(x, -1);
  const value_id width =
      turns_all ? make(ops::mul::name, {make.extent(in.input(2), 1), make.integer(2)})
                : make(ops::div::name, {make(ops::mul::name, {outer, row}), make.integer(take_heads(in, "num_heads"))});
  in.attributes.erase("num_heads");

  const value_id samples = make(ops::mul::name, {make.extent(x, 0), outer});
  const value_id by_sample = make.unsqueeze(token_positions(make, in.input(1), length), {-2});
  const value_id positions = make(ops::expand::name, {by_sample, make.concat({make.extent(x, 0), outer, length})});
  const rotation turn(in, make, 2, make.reshape(positions, {samples, length}));
  const value_id heads = make.reshape(x, {samples, length, make(ops::div::name, {row, width}), width});
  const value_id turned =
      turns_all ? turn.of_all_channels(heads, is_interleaved) : turn.of_leading_channels(heads, {}, is_interleaved);
  return make.reshape(turned, {make.extents(x, 0)});
}

REQUANT_LAZY rule_table<node_reader> fused_attention_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"com.microsoft.Attention", import_fused_attention},
      {"com.microsoft.MultiHeadAttention", import_multi_head_attention},
      {"com.microsoft.RotaryEmbedding", spelt_out<fused_rotary_embedding>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
