// What ONNX Runtime's attention operators share: their heads, their masks, and the product of the two.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <requant/formats/onnx/import/attention.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY std::int64_t take_heads(node_import& in, const std::string& attribute_name) {
  const std::int64_t heads = in.take(attribute_name, std::int64_t{0});
  require(heads > 0 && std::cmp_less_equal(heads, max_elements), "attribute '", attribute_name, "' cannot be ", heads);
  return heads;
}

/// The last extent of a value, if it is declared, or follows from the weights and biases of the layer that gives it.
REQUANT_LAZY std::optional<std::int64_t> known_width(const graph& model, value_id id) {
  const auto declared = [&](value_id subject, std::size_t from_last) -> std::optional<std::int64_t> {
    const shape extents = model.values[subject].extents.value_or(shape{});
    const std::int64_t extent = extents.size() > from_last ? extents[extents.size() - 1 - from_last] : dynamic_extent;
    return extent == dynamic_extent ? std::nullopt : std::optional(extent);
  };
  if (model.values[id].extents) return declared(id, 0);
  const auto computes_it = [&](const node& source) { return source.has_output(0) && source.outputs[0] == id; };
  const auto source = std::find_if(model.nodes.rbegin(), model.nodes.rend(), computes_it);
  if (source == model.nodes.rend() || !source->has_input(0) || !source->has_input(1)) return std::nullopt;
  const node& layer = *source;
  if (layer.is<ops::matmul>() && model.values[layer.inputs[1]].extents.value_or(shape{}).size() == 2) {
    return declared(layer.inputs[1], layer.as<ops::matmul>().transpose_b ? 1 : 0);
  }
  const std::optional<std::int64_t> widest = std::max(declared(layer.inputs[0], 0), declared(layer.inputs[1], 0));
  return layer.is<ops::add>() && widest > 1 ? widest : std::nullopt;
}

/// The last extent of x. Where it is known it is a constant, so that what follows from it is folded on loading.
REQUANT_LAZY value_id width_of(const node_import& in, const node_builder& make, value_id x) {
  const std::optional<std::int64_t> width = known_width(in.builder().model, x);
  return width ? make.integers({*width}) : make.extent(x, -1);
}

/// Swaps [B, S, H, D] and [B, H, S, D].
REQUANT_LAZY value_id swap_heads(const node_builder& make, value_id x) { return make.transpose(x, {0, 2, 1, 3}); }

/// The heads that lie before the tokens: H for [B, H, S, D], and 1 for [B, S, H * D]. It serves where a rank is
/// unknown.
REQUANT_LAZY value_id outer_heads(const node_builder& make, value_id x) {
  return make(ops::reduce_prod::name, {make.extents(x, 1, -2)});
}

/// [B, S, H * D] or [B, H, S, D] -> [B, H, S, D]
REQUANT_LAZY value_id by_head(const node_import& in, const node_builder& make, value_id x, std::int64_t heads) {
  if (in.builder().rank(x) == 4) return x;
  if (in.builder().rank(x) == 3) return swap_heads(make, split_heads(make, x, heads));
  const value_id outer = outer_heads(make, x);
  const value_id inner = make(ops::div::name, {make.integers({heads}), outer});
  const value_id width = make(ops::div::name, {make.extent(x, -1), inner});
  const value_id apart = make.reshape(x, {make.extent(x, 0), outer, make.extent(x, -2), inner, width});
  return make.reshape(make.transpose(apart, {0, 1, 3, 2, 4}),
                      {make.extent(x, 0), make.integers({heads}), make.extent(x, -2), width});
}

/// 1 where x has fewer than two axes, otherwise 0.
REQUANT_LAZY value_id is_list(const node_builder& make, value_id x) {
  const value_id rank = make(ops::size::name, {make.extents(x, 0)});
  return make.cast(make(ops::less::name, {rank, make.integer(2)}), dtype::int64);
}

/// The queries [B, H, S, D], and the keys and values [B, G, T, D] with their past.
struct attention_heads {
  value_id queries = no_value;
  value_id keys = no_value;
  value_id values = no_value;
  bool is_grouped = false;              ///< whether G is less than H
  std::optional<std::int64_t> width{};  ///< D, if it is known

  /// [B, H, S, T]. A scale of 0 stands for 1 / sqrt(D).
  REQUANT_LAZY value_id scores(node_import& in, const node_builder& make) const {
    float scale = in.take("scale", 0.0F);
    if (scale == 0 && width > 0) scale = 1 / std::sqrt(static_cast<float>(*width));
    const value_id sums = product(make, queries, keys, {{"transpose_b", 1}, {"alpha", scale == 0 ? 1.0F : scale}});
    if (scale != 0) return sums;
    return make(ops::div::name, {sums, make(ops::sqrt::name, {make.cast(make.extent(queries, -1), dtype::float32)})});
  }

  /// [B, H, S, D]
  REQUANT_LAZY value_id attend(const node_builder& make, value_id masked_scores) const {
    return product(make, make.main(ops::softmax::name, {masked_scores}), values, {});
  }

 private:
  REQUANT_LAZY value_id product(const node_builder& make, value_id a, value_id b, attribute_map settings) const {
    return is_grouped ? grouped_product(make, a, b, std::move(settings))
                      : make(ops::matmul::name, {a, b}, std::move(settings));
  }
};

/// The width of one of the `heads` that x has side by side, if it is known.
REQUANT_LAZY std::optional<std::int64_t> head_width(const node_import& in, value_id x, std::int64_t heads) {
  const std::optional<std::int64_t> width = known_width(in.builder().model, x);
  return width ? std::optional(*width / heads) : std::nullopt;
}

/// Which of `scores` an integer mask keeps. It is [B, T] or [B, S, T], and positive for a key that is kept. Or it is a
/// list that begins with the B positions at which the keys end; one of 2 B then has those at which they start.
///
/// The rank of a mask that is computed is not known yet, so one formula serves all.
REQUANT_LAZY value_id unpadded_keys(const node_import& in, const node_builder& make, value_id mask, value_id scores) {
  const std::optional<std::size_t> rank = in.builder().rank(mask);
  require(rank.value_or(1) <= 3, "a mask with ", rank.value_or(1), " axes is not supported");
  const value_id numbers = make.cast(mask, dtype::int64);
  if (rank > 1) {
    const value_id kept = make(ops::greater::name, {numbers, make.integer(0)});
    return make.unsqueeze(kept, rank == 2 ? shape{1, 2} : shape{1});
  }
  const value_id batch = make.extent(scores, 0);
  const value_id count = make.extent(mask, 0);
  const value_id last_if_several =
      make.slice(make.extents(mask, 1), 0, make.integers({-1}), make.integers({node_builder::to_the_end}));
  const value_id columns = make(ops::reduce_prod::name, {last_if_several});
  const value_id queries = make(ops::reduce_prod::name, {make.extents(mask, 1, -1)});
  const value_id rows = make.reshape(numbers, {count, make.integers({1}), queries, columns});
  const value_id keys = make(ops::mul::name, {make.count_to(make.extent(scores, 3)), is_list(make, mask)});

  const value_id ends = make.slice(rows, 0, make.integers({0}), batch);
  const value_id has_starts = make(ops::equal::name, {count, make(ops::add::name, {batch, batch})});
  const value_id last_rows = make.slice(rows, 0, make(ops::sub::name, {count, batch}), count);
  const value_id starts = make(ops::where::name, {has_starts, last_rows, make.integer(0)});
  return make(ops::logical_and::name,
              {make(ops::less::name, {keys, ends}), make(ops::greater_or_equal::name, {keys, starts})});
}

/// Minus infinity where a score is not kept.
REQUANT_LAZY value_id only_kept(const node_builder& make, value_id kept, value_id scores) {
  return make(ops::where::name, {kept, scores, make.real(minus_infinity)});
}

/// Query i sees the keys up to `past` + i. The last query sees all, even if there are more keys than that.
REQUANT_LAZY value_id earlier_keys(const node_builder& make, value_id scores, value_id past) {
  const value_id count = make.extent(scores, 2);
  const value_id queries = make.unsqueeze(make.count_to(count), {1});
  const value_id keys = make.count_to(make.extent(scores, 3));
  return make(ops::logical_or::name,
              {make(ops::less_or_equal::name, {keys, make(ops::add::name, {queries, past})}),
               make(ops::equal::name, {make(ops::add::name, {queries, make.integer(1)}), count})});
}

/// The optional operands of Attention and MultiHeadAttention that bear on their scores.
struct score_operands {
  value_id mask = no_value;
  value_id bias = no_value;
  value_id past_keys = no_value;
};

/// The result [B, S, H * D] of Attention or MultiHeadAttention. Padding is not hidden outright: `mask_filter_value` is
/// added to its scores.
REQUANT_LAZY value_id masked_attention(node_import& in, const node_builder& make, const attention_heads& heads,
                                       const score_operands& given) {
  const value_id plain = heads.scores(in, make);
  value_id scores = given.bias == no_value ? plain : make(ops::add::name, {plain, given.bias});
  const float filter = in.take("mask_filter_value", -1e4F);
  if (given.mask != no_value) {
    const value_id kept = unpadded_keys(in, make, given.mask, plain);
    scores = make(ops::add::name, {scores, make(ops::where::name, {kept, make.real(0), make.real(filter)})});
  }
  if (in.take("unidirectional", false)) {
    const value_id past = given.past_keys == no_value ? make.integer(0) : make.extent(given.past_keys, 2);
    scores = only_kept(make, earlier_keys(make, plain, past), scores);
  }
  return join_heads(make, swap_heads(make, heads.attend(make, scores)));
}

}  // namespace requant::detail::onnx
