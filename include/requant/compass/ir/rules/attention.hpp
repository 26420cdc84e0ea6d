// Attention, and the layers around it.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/formats/common/compositions.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::compass {

/// softmax(q k scale + mask) v
REQUANT_LAZY void import_attention(layer_import& in) {
  const bool is_grouped = in.layer.flag("enable_gqa", false);
  if (is_grouped) {
    const std::int64_t heads = extents_of(in.layer.bottom(0), 4)[1];
    for (const std::size_t index : {1, 2}) {
      const std::int64_t shared = extents_of(in.layer.bottom(index), 4)[1];
      require(shared > 0 && heads % shared == 0, heads, " heads of queries cannot share ", shared);
    }
  }
  const auto product = [&](value_id a, std::size_t b, const char* flag, float alpha) {
    const attribute_map attributes{{"transpose_b", std::int64_t{in.layer.flag(flag)}}, {"alpha", alpha}};
    return is_grouped ? grouped_product(in, a, real_bottom(in, b), attributes)
                      : in(ops::matmul::name, {a, real_bottom(in, b)}, attributes);
  };
  value_id queries = real_bottom(in, 0);
  if (in.layer.flag("trans_q")) queries = in.transpose(queries, order_moving(-1, -2, in.layer.bottom(0).rank()));
  value_id scores = product(queries, 1, "trans_k", in.layer.real("scale_factor"));
  if (in.layer.flag("with_mask", in.bottoms().size() > 3)) scores = in(ops::add::name, {scores, real_bottom(in, 3)});
  in.set_top(0, product(in(ops::softmax::name, {scores}, {{"axis", -1}}), 2, "trans_v", 1));
}

/// The bottoms of a RotaryEmbedding as floats: x by heads, and the tables in a shape that broadcasts against its pairs.
struct rotary_operands {
  value_id x = no_value;
  value_id cos = no_value;
  value_id sin = no_value;
  std::int64_t width = 0;
  std::int64_t rotated = 0;  ///< the leading channels that turn

  REQUANT_LAZY explicit rotary_operands(layer_import& in) {
    const port& given = in.layer.bottom(0);
    const bool is_joined = given.rank() == 3;
    x = is_joined ? split_heads(in, real_bottom(in, 0), in.layer.integer("num_heads")) : real_bottom(in, 0);
    const std::int64_t steps = is_joined ? given.extents[1] : extents_of(given, 4)[2];
    width = in.settled(x).extents->back();
    rotated = in.layer.integer("rotary_embedding_dim", 0);
    require(0 <= rotated && rotated <= width, "'rotary_embedding_dim' cannot be ", rotated);
    if (rotated == 0) rotated = width;
    const auto for_each_head = [&, pairs = rotated / 2](std::size_t index) {
      const value_id table = real_bottom(in, index);
      require(in.layer.bottom(index).rank() >= 2 && in.layer.bottom(index).extents.back() == pairs, "input ", index,
              " must have rows of ", pairs);
      const value_id rows = in.bottoms().size() > 3 ? in(ops::gather::name, {table, whole_bottom(in, 3)})
                                                    : in.slice(table, -2, in.integers({0}), in.integers({steps}));
      return in_shape(in, rows, is_joined ? shape{-1, steps, 1, pairs} : shape{-1, 1, steps, pairs});
    };
    cos = for_each_head(1);
    sin = for_each_head(2);
  }
};

REQUANT_LAZY void import_rotary_embedding(layer_import& in) {
  const rotary_operands given(in);
  const value_id turned =
      rotate_pairs(in, given.x, given.cos, given.sin, given.rotated == given.width ? 0 : given.rotated,
                   in.layer.flag("interleaved", false));
  in.set_top(0, in_shape(in, turned, in.layer.bottom(0).extents));
}

/// (cache[blocks, 1, L, H D], positions[1, n], x[1, H, n, D]) -> (view, cache). For one position p the view has the
/// rows up to p, so its length depends on the data.
REQUANT_LAZY void import_cache_update(layer_import& in) {
  const shape cache = extents_of(in.layer.bottom(0), 4);
  const shape x = extents_of(in.layer.bottom(2), 4);
  const std::int64_t block = in.layer.integer("block_index");
  require(0 <= block && block < cache[0], "'block_index' is ", block, " but there are ", cache[0], " blocks");
  const shape heads_first{0, 2, 1, 3};
  const value_id positions = in_shape(in, raw_as(in, 1, dtype::int64), {x[2], 1});
  const value_id blocks = in(ops::expand::name, {in.integers({block, 0}), in.integers({x[2], 2})});
  const value_id rows = in_shape(in, in.transpose(in.raw(2), heads_first), {x[2], x[1] * x[3]});
  const value_id updated = in.main(ops::scatter_nd::name, {in.raw(0), in.concat({blocks, positions}, 1), rows});
  in.set_top(1, updated);
  if (x[2] != 1) return in.set_top(0, in.raw(2));

  const value_id of_block = in.slice(updated, 0, in.integers({block}), in.integers({block + 1}));
  const value_id by_head = in.transpose(in_shape(in, of_block, {1, cache[2], x[1], x[3]}), heads_first);
  const value_id end = in(ops::add::name, {in_shape(in, positions, {1}), in.integers({1})});
  const port& view = in.layer.top(0);
  in.set_top(0, in.noted(in.slice(by_head, 2, in.integers({0}), end), view.format.storage, view.extents));
}

}  // namespace requant::detail::compass
