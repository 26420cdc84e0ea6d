// The import rule for ONNX Runtime's GroupQueryAttention, whose cache has a length for each sample.
//
// Inputs: query, key?, value?, past keys?, past values?, the last position of each sample, the length of the longest,
// cosines?, sines?, position ids?, attention bias?. Outputs: the result, and the present keys and values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <requant/formats/onnx/import/fused_attention.hpp>

namespace requant::detail::onnx {

/// A quantized cache, a cache of the window alone, sinks, and normalised queries and keys.
REQUANT_LAZY void refuse_group_query_extensions(node_import& in) {
  refuse_inputs_from(in, 11, {"head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"});
  take_default(in, "k_quant_type", std::string("NONE"));
  take_default(in, "v_quant_type", std::string("NONE"));
  take_default(in, "kv_cache_bit_width", std::int64_t{0});
  take_default(in, "sliding_window_cache", std::int64_t{0});
  take_default(in, "qk_output", std::int64_t{0});
  require(in.take("smooth_softmax", std::int64_t{0}) != 1, "attribute 'smooth_softmax' is not supported");
  for (const char* unused : {"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) {
    in.attributes.erase(unused);
  }
}

/// The new tokens alone, as [B, S, heads, D]. Without keys, input 0 has all three side by side.
REQUANT_LAZY attention_heads latest_heads(node_import& in, const node_builder& make) {
  const std::int64_t count = take_heads(in, "num_heads");
  const std::int64_t groups = take_heads(in, "kv_num_heads");
  require(count % groups == 0, "attribute 'num_heads' is no multiple of 'kv_num_heads'");
  require(in.has_input(1) == in.has_input(2), "inputs 'key' and 'value' go together");
  const std::int64_t in_first = in.has_input(1) ? count : count + 2 * groups;
  const value_id first = split_heads(make, in.input(0), in_first);
  std::optional<std::int64_t> width = head_width(in, in.input(0), in_first);
  if (!width && in.has_input(3)) width = head_width(in, in.input(3), 1);
  if (in.has_input(1)) {
    return {first, split_heads(make, in.input(1), groups), split_heads(make, in.input(2), groups), groups < count,
            width};
  }
  const auto part = [&](std::int64_t start, std::int64_t size) {
    return make.slice(first, 2, make.integers({start}), make.integers({start + size}));
  };
  return {part(0, count), part(count, groups), part(count + groups, groups), groups < count, width};
}

/// The position ids, [B, S]. Those of a prompt count on from the very first, whatever the others are.
REQUANT_LAZY value_id given_positions(const node_import& in, const node_builder& make, value_id length) {
  const value_id ids = make.cast(in.input(9), dtype::int64);
  const value_id first = make(ops::gather::name, {make.reshape(ids, {make.integers({-1})}), make.integer(0)});
  const value_id is_prompt = make(ops::equal::name, {make.as_extent(in.input(6)), length});
  return make(ops::where::name, {is_prompt, make(ops::add::name, {first, make.count_to(length)}), ids});
}

/// For each position of the present cache, its row among the past, the `length` new tokens and then a row of zeros:
/// [B, G, T, 1]. The new tokens of each sample go to its `starts`[B, 1]. A cache grows only if it is too short.
REQUANT_LAZY value_id cache_rows(const node_import& in, const node_builder& make, value_id starts, value_id length) {
  const value_id past = make.extent(in.input(3), 2);
  const value_id size = make(ops::max::name, {past, make.as_extent(in.input(6))});
  const value_id positions = make.count_to(size);
  const value_id ahead = make(ops::sub::name, {positions, starts});
  const value_id later = make(ops::add::name, {past, make(ops::min::name, {ahead, length})});
  const value_id rows = make(ops::where::name, {make(ops::less::name, {positions, starts}), positions, later});
  const value_id extents = make.concat({make.extents(in.input(3), 0, 2), size, make.integers({1})});
  return make(ops::expand::name, {make.unsqueeze(rows, {1, 3}), extents});
}

REQUANT_LAZY value_id updated_cache(const node_builder& make, value_id past, value_id latest, value_id rows) {
  const value_id one_row = make.concat({make.extents(latest, 0, 2), make.integers({1}), make.extent(latest, 3)});
  const value_id joined = make.concat({past, latest, make(ops::constant_of_shape::name, {one_row})}, 2);
  return make(ops::gather_nd::name, {joined, rows}, {{"batch_dims", 2}});
}

/// The scores with their cap and their bias. The bias may be shorter than the cache, whose rest is hidden anyway.
REQUANT_LAZY value_id group_query_scores(node_import& in, const node_builder& make, const attention_heads& heads) {
  value_id scores = heads.scores(in, make);
  if (const float cap = in.take("softcap", 0.0F); cap > 0) scores = soft_capped(make, scores, make.real(cap));
  if (!in.has_input(10)) return scores;
  const value_id last = make(ops::sub::name, {make.extent(in.input(10), -1), make.integer(1)});
  const value_id columns = make(ops::min::name, {make.count_to(make.extent(scores, 3)), last});
  return make(ops::add::name, {scores, make(ops::gather::name, {in.input(10), columns}, {{"axis", -1}})});
}

REQUANT_LAZY void import_group_query_attention(node_import& in) {
  refuse_group_query_extensions(in);
  require(in.has_input(3) == in.has_input(4), "past keys and past values go together");
  const node_builder make = in.make();
  attention_heads heads = latest_heads(in, make);

  // A prompt starts at 0 and may be padded on the right. Later tokens end at their sample's last position.
  const value_id length = make.extent(in.input(0), 1);
  const value_id lasts =
      make.reshape(make.cast(in.input(5), dtype::int64), {make.extent(in.input(0), 0), make.integers({1})});
  const value_id ends = make(ops::add::name, {lasts, make.integer(1)});
  const value_id starts = make(ops::max::name, {make(ops::sub::name, {ends, length}), make.integer(0)});

  const bool is_interleaved = in.take("rotary_interleaved", false);
  if (in.take("do_rotary", false)) {
    const value_id positions =
        in.has_input(9) ? given_positions(in, make, length) : make(ops::add::name, {starts, make.count_to(length)});
    const rotation turn(in, make, 7, positions);
    heads.queries = turn.of_leading_channels(heads.queries, heads.width, is_interleaved);
    heads.keys = turn.of_leading_channels(heads.keys, heads.width, is_interleaved);
  }
  for (value_id* part : {&heads.queries, &heads.keys, &heads.values}) {
    *part = swap_heads(make, *part);
  }
  if (in.has_input(3)) {
    const value_id rows = cache_rows(in, make, starts, length);
    heads.keys = updated_cache(make, in.input(3), heads.keys, rows);
    heads.values = updated_cache(make, in.input(4), heads.values, rows);
  }

  const std::int64_t window = in.take("local_window_size", std::int64_t{-1});  // a query counts as one of its keys
  const bool is_causal = in.take("causal", true);
  require(window == -1 || (window > 0 && is_causal), "attribute 'local_window_size' cannot be ", window);
  const value_id scores = group_query_scores(in, make, heads);
  visibility visible(make, scores);
  visible.apply_lengths(ends);
  visible.apply_window(starts, window > 0 ? window - 1 : -1, is_causal ? 0 : -1);
  value_id result = heads.attend(make, only_kept(make, visible.kept(), scores));
  if (window > 0) {  // the window of a query in the padding may hold no key
    const value_id sees_any = make(ops::reduce_max::name, {visible.kept(), make.integers({-1})});
    result = make(ops::where::name, {sees_any, result, make.real(0)});
  }
  require_no_attributes(in);
  in.set_output(0, join_heads(make, swap_heads(make, result)));
  in.set_output(1, heads.keys);
  in.set_output(2, heads.values);
}

REQUANT_LAZY rule_table<node_reader> group_query_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"com.microsoft.GroupQueryAttention", import_group_query_attention},
  };
  return rules;
}

}  // namespace requant::detail::onnx
