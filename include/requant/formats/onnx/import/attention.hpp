// Import rules for attention. It is spelt out in MatMul, Softmax and the like, whose integer forms then serve it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/common/compositions.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

inline constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Whether the operands are [B, S, H * D] and not [B, H, S, D]. Only the former need the attribute `heads`.
REQUANT_LAZY bool has_joined_heads(const node_import& in, std::int64_t heads) {
  const std::optional<std::size_t> rank = in.builder().rank(in.input(0));
  return rank ? *rank == 3 : heads != 0;
}

/// x / sqrt(the last extent of `query`)
REQUANT_LAZY value_id over_root_of_width(const node_builder& make, value_id x, value_id query) {
  return make(ops::div::name, {x, make(ops::sqrt::name, {make(ops::cast_like::name, {make.extent(query, -1), x})})});
}

REQUANT_LAZY value_id attention_scores(node_import& in, const node_builder& make, value_id query, value_id key) {
  in.attributes.erase("softmax_precision");  // it is never below float32 here
  const bool has_scale = in.attributes.contains("scale");
  const value_id product = grouped_product(make, query, key, {{"transpose_b", 1}, {"alpha", in.take("scale", 1.0F)}});
  return has_scale ? product : over_root_of_width(make, product, query);
}

/// bound * tanh(scores / bound)
REQUANT_LAZY value_id soft_capped(const node_builder& make, value_id scores, value_id bound) {
  return make(ops::mul::name, {make(ops::tanh::name, {make(ops::div::name, {scores, bound})}), bound});
}

/// Which keys each query may see, as the conjunction of several conditions.
class visibility {
 public:
  visibility(const node_builder& make, value_id scores) : make_(make), scores_(scores) {}

  /// A mask is either added to the scores or, if it is boolean, tells which are kept. Its type is not known yet, so
  /// an If on a constant picks between the two: 2 survives the round trip through every other type.
  REQUANT_LAZY void apply_mask(value_id mask, bool may_be_short) {
    if (may_be_short) mask = extended(mask);
    const value_id round_trip = make_.cast(make_.real_like(2, mask), dtype::float32);
    const value_id is_boolean = make_(ops::less::name, {round_trip, make_.real(2)});
    const std::vector<value_id> results = make_.with_bodies({.op = std::string(ops::branch::name),
                                                             .inputs = {is_boolean, scores_, mask},
                                                             .bodies = {mask_body(true), mask_body(false)}},
                                                            2);
    scores_ = results[0];
    keep(results[1], true);
  }

  /// Keys from `lengths`[B] on are padding.
  REQUANT_LAZY void apply_lengths(value_id lengths) {
    keep(make_(ops::less::name, {keys(), per_batch(lengths)}), true);
  }

  /// Query i lies at key `first_position` + i, and sees from `left` keys before that to `right` after; -1 is no limit.
  REQUANT_LAZY void apply_window(value_id first_position, std::int64_t left, std::int64_t right) {
    require(left >= -1 && right >= -1, "the size of a window must be -1 or more");
    const value_id queries = make_.unsqueeze(make_.count_to(make_.extent(scores_, 2)), {1});
    const value_id ahead = make_(ops::sub::name, {keys(), make_(ops::add::name, {queries, per_batch(first_position)})});
    if (left >= 0) keep(make_(ops::greater_or_equal::name, {ahead, make_.integer(-left)}), true);
    if (right >= 0) keep(make_(ops::less_or_equal::name, {ahead, make_.integer(right)}), false);
  }

  /// True for each score that is kept; `no_value` if all are.
  value_id kept() const noexcept { return kept_; }

  REQUANT_LAZY value_id masked_scores() const {
    return kept_ == no_value ? scores_
                             : make_(ops::where::name, {kept_, scores_, make_.real_like(minus_infinity, scores_)});
  }

  /// `rows` with zeros for each query that sees no key.
  REQUANT_LAZY value_id without_blind_rows(value_id rows) const {
    if (!may_hide_all_) return rows;
    return make_(ops::where::name,
                 {make_(ops::reduce_max::name, {kept_, make_.integers({-1})}), rows, make_.real_like(0, rows)});
  }

 private:
  REQUANT_LAZY value_id keys() const { return make_.count_to(make_.extent(scores_, 3)); }
  REQUANT_LAZY value_id per_batch(value_id numbers) const {
    return make_.reshape(numbers, {make_.integers({-1, 1, 1, 1})});
  }

  REQUANT_LAZY void keep(value_id condition, bool may_hide_all) {
    kept_ = kept_ == no_value ? condition : make_(ops::logical_and::name, {kept_, condition});
    may_hide_all_ = may_hide_all_ || may_hide_all;
  }

  /// Hides the keys past the end of a mask, and repeats its last column over them.
  REQUANT_LAZY value_id extended(value_id mask) {
    const value_id length = make_.extent(mask, -1);
    const value_id columns = make_.count_to(make_(ops::max::name, {make_.extent(scores_, 3), length}));
    keep(make_(ops::less::name, {columns, length}), true);
    return make_(ops::gather::name,
                 {mask, make_(ops::min::name, {columns, make_(ops::sub::name, {length, make_.integer(1)})})},
                 {{"axis", -1}});
  }

  /// (scores, mask) -> (scores, kept)
  REQUANT_LAZY graph mask_body(bool is_boolean) const {
    graph body;
    const node_builder make(body, make_.name());
    const value_id scores = make.input();
    const value_id mask = make.input();
    if (is_boolean) {
      body.outputs = {make(ops::identity::name, {scores}), make(ops::identity::name, {mask})};
    } else {
      body.outputs = {make(ops::add::name, {scores, make(ops::cast_like::name, {mask, scores})}),
                      make(ops::greater::name, {make.cast(mask, dtype::float32), make.real(minus_infinity)})};
    }
    return body;
  }

  const node_builder& make_;
  value_id scores_;
  value_id kept_ = no_value;
  bool may_hide_all_ = false;
};

/// Inputs 3 to 6 of Attention are the mask, the past keys, the past values and the lengths.
REQUANT_LAZY visibility attention_visibility(node_import& in, const node_builder& make, value_id scores) {
  visibility visible(make, scores);
  if (in.has_input(3)) visible.apply_mask(in.input(3), in.opset >= 24);
  value_id first_position = in.has_input(4) ? make.extent(in.input(4), 2) : make.integer(0);
  if (in.has_input(6)) {
    visible.apply_lengths(in.input(6));
    first_position = make(ops::sub::name, {in.input(6), make.extent(scores, 2)});
  }
  const std::int64_t right = in.take("right_window_size", std::int64_t{-1});
  visible.apply_window(first_position, in.take("left_window_size", std::int64_t{-1}),
                       in.take("is_causal", false) ? 0 : right);
  return visible;
}

REQUANT_LAZY void import_attention(node_import& in) {
  require(in.has_input(4) == in.has_input(5), "past keys and past values go together");
  require(!in.has_input(4) || !in.has_input(6), "past keys rule out input 'nonpad_kv_seqlen'");
  const node_builder make = in.make();
  const std::int64_t query_heads = in.take("q_num_heads", std::int64_t{0});
  const std::int64_t key_heads = in.take("kv_num_heads", std::int64_t{0});
  const bool is_joined = has_joined_heads(in, query_heads);
  const shape heads_first{0, 2, 1, 3};
  const auto by_head = [&](std::size_t index, std::int64_t heads) {
    return is_joined ? make.transpose(split_heads(make, in.input(index), heads), heads_first) : in.input(index);
  };
  const auto with_past = [&](std::size_t index) {
    const value_id latest = by_head(index, key_heads);
    return in.has_input(index + 3) ? make.concat({in.input(index + 3), latest}, 2) : latest;
  };
  const value_id keys = with_past(1);
  const value_id values = with_past(2);

  const value_id scores = attention_scores(in, make, by_head(0, query_heads), keys);
  value_id capped = scores;
  if (const float cap = in.take("softcap", 0.0F); cap > 0) {
    capped = soft_capped(make, scores, make.real_like(cap, scores));
  }
  const visibility visible = attention_visibility(in, make, capped);
  const value_id masked = visible.masked_scores();
  const value_id weights = make(ops::softmax::name, {masked});
  const value_id result = visible.without_blind_rows(grouped_product(make, weights, values));

  const std::array stages{scores, capped, masked, visible.without_blind_rows(weights)};
  const std::int64_t stage = in.take("qk_matmul_output_mode", std::int64_t{0});
  require(0 <= stage && stage < std::ssize(stages), "attribute 'qk_matmul_output_mode' cannot be ", stage);
  require_no_attributes(in);
  in.set_output(0, is_joined ? join_heads(make, make.transpose(result, heads_first)) : result);
  in.set_output(1, keys);
  in.set_output(2, values);
  in.set_output(3, stages[static_cast<std::size_t>(stage)]);
}

/// Applies the subgraph `name`, if there is one, through an If that is always taken.
REQUANT_LAZY value_id modified(node_import& in, const node_builder& make, std::string_view name, value_id x) {
  if (!in.bodies.contains(name)) return x;
  node call{.op = std::string(ops::branch::name), .inputs = {make.constant(scalar_tensor(true)), x}};
  call.inputs.insert(call.inputs.end(), in.captures.begin(), in.captures.end());
  graph unchanged;
  const node_builder never(unchanged, in.name);
  unchanged.outputs = {never(ops::identity::name, {never.input()})};
  while (unchanged.inputs.size() <= in.captures.size()) {
    never.input();
  }
  call.bodies.push_back(in.take_body(name));
  call.bodies.push_back(std::move(unchanged));
  return make.with_bodies(std::move(call), 1).front();
}

REQUANT_LAZY value_id flex_attention(node_import& in, const node_builder& make) {
  const value_id scores = modified(in, make, "score_mod", attention_scores(in, make, in.input(0), in.input(1)));
  return grouped_product(make, modified(in, make, "prob_mod", make(ops::softmax::name, {scores})), in.input(2));
}

REQUANT_LAZY value_id rotary_embedding(node_import& in, const node_builder& make) {
  const std::int64_t heads = in.take("num_heads", std::int64_t{0});
  const bool is_joined = has_joined_heads(in, heads);
  const value_id x = is_joined ? split_heads(make, in.input(0), heads) : in.input(0);
  const auto for_each_head = [&](value_id cache) {
    return make.unsqueeze(in.has_input(3) ? make(ops::gather::name, {cache, in.input(3)}) : cache, {is_joined ? 2 : 1});
  };
  const value_id cos = for_each_head(in.input(1));
  const value_id sin = for_each_head(in.input(2));
  const std::int64_t rotated = in.take("rotary_embedding_dim", std::int64_t{0});
  const value_id result = rotate_pairs(make, x, cos, sin, rotated, in.take("interleaved", false));
  return is_joined ? join_heads(make, result) : result;
}

REQUANT_LAZY rule_table<node_reader> attention_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"Attention", import_attention},
      {"RotaryEmbedding", spelt_out<rotary_embedding>},
      {"ai.onnx.preview.FlexAttention", spelt_out<flex_attention>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
