// Operators that change a shape, tell it, or make a tensor from it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>

#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

/// The shape is input 1 if that is a list, and otherwise an option. There, [0] is an old way to say "a scalar".
REQUANT_LAZY void import_reshape(operator_import& in) {
  if (in.has_input(1) && in.extents(in.input(1)).size() == 1) return in.finish(in.reshape(in.input(), in.integers(1)));
  const shape wanted = as_shape(in.options<reshape_options>()[reshape_options::new_shape]);
  in.finish(in.reshape(in.input(), wanted == shape{0} ? shape{} : wanted));
}

REQUANT_LAZY void import_squeeze(operator_import& in) {
  const shape axes = as_shape(in.options<squeeze_options>()[squeeze_options::squeeze_dims]);
  in.finish(in.move(ops::squeeze::name, {in.input(), axes.empty() ? no_value : in.make.integers(axes)}));
}

REQUANT_LAZY void import_transpose(operator_import& in) {
  const std::size_t rank = in.extents(in.input()).size();
  shape order = in.integers(1, rank);
  for (std::int64_t& axis : order) {
    axis = static_cast<std::int64_t>(resolve_axis(axis, rank));
  }
  in.finish(in.transpose(in.input(), order));
}

/// An operator whose input 1 is a list of integers, here as in the file.
template <class Operator>
void import_with_list(operator_import& in) {
  in.finish(in.move(Operator::name, {in.input(), in.make.integers(in.integers(1))}));
}

REQUANT_LAZY void import_shape(operator_import& in) {
  in.finish(in.cast(in.make.integers(in.extents(in.input())), in.output().type));
}

REQUANT_LAZY void import_rank(operator_import& in) {
  in.finish(in.cast(in.make.integer(std::ssize(in.extents(in.input()))), in.output().type));
}

REQUANT_LAZY void import_broadcast_args(operator_import& in) {
  in.finish(in.cast(in.make.integers(broadcast(in.integers(0), in.integers(1))), in.output().type));
}

REQUANT_LAZY void import_fill(operator_import& in) {
  in.finish(in.move(ops::expand::name, {in.reshape(in.input(1), {}), in.make.integers(in.integers(0))}));
}

REQUANT_LAZY void import_zeros_like(operator_import& in) {
  in.finish(in.make.constant(tensor(in[in.plain_input()].type, in.extents(in.input()))));
}

REQUANT_LAZY void import_range(operator_import& in) {
  in.finish(in(ops::range::name, {in.plain_input(0), in.plain_input(1), in.plain_input(2)}));
}

/// Its inputs are the indices, the depth, and the values for on and off. A negative index matches nothing.
REQUANT_LAZY void import_one_hot(operator_import& in) {
  const value_id indices = in.cast(in.plain_input(0), dtype::int64);
  shape column = in.extents(indices);
  const std::size_t axis = resolve_axis(in.options<one_hot_options>()[one_hot_options::axis], column.size() + 1);
  column.insert(column.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  shape row(column.size(), 1);
  row[axis] = in.integers(1, 1).front();
  const value_id positions = in.reshape(in.settled(in.make.count_to(in.make.integer(row[axis]))), row);
  const value_id is_on = in(ops::equal::name, {in.reshape(indices, column), positions});
  in.finish(in(ops::where::name, {is_on, in.reshape(in.plain_input(2), {}), in.reshape(in.plain_input(3), {})}));
}

// ---- Blocks of pixels ----

/// Splits x into the axes `parts`, reorders those, and joins them into `wanted`.
REQUANT_LAZY value_id shuffled(settled_builder& add, value_id x, const shape& parts, const shape& order,
                               const shape& wanted) {
  return add.reshape(add.transpose(add.reshape(x, parts), order), wanted);
}

REQUANT_LAZY std::int64_t checked_block(std::int64_t size) {
  require(0 < size && size <= INT16_MAX, "a block cannot have the size ", size);
  return size;
}

REQUANT_LAZY void import_depth_to_space(operator_import& in) {
  const std::int64_t block = checked_block(in.options<depth_to_space_options>()[depth_to_space_options::block_size]);
  const shape x = in.extents_of_rank(in.input(), 4);
  const std::int64_t depth = x[3] / (block * block);
  in.finish(shuffled(in, in.input(), {x[0], x[1], x[2], block, block, depth}, {0, 1, 3, 2, 4, 5},
                     {x[0], x[1] * block, x[2] * block, depth}));
}

REQUANT_LAZY void import_space_to_depth(operator_import& in) {
  const std::int64_t block = checked_block(in.options<space_to_depth_options>()[space_to_depth_options::block_size]);
  const shape x = in.extents_of_rank(in.input(), 4);
  in.finish(shuffled(in, in.input(), {x[0], x[1] / block, block, x[2] / block, block, x[3]}, {0, 1, 3, 2, 4, 5},
                     {x[0], x[1] / block, x[2] / block, x[3] * block * block}));
}

/// The operands of SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND. One spatial axis counts as an image of width 1.
struct batch_blocks {
  bool is_line;
  value_id image;
  shape block;
  shape margins;  ///< as Pad takes them

  REQUANT_LAZY static batch_blocks of(operator_import& in) {
    const bool is_line = in.extents(in.input()).size() == 3;
    const value_id x = is_line ? in.move(ops::unsqueeze::name, {in.input(), in.make.integers({2})}) : in.input();
    in.extents_of_rank(x, 4);
    shape sizes = in.integers(1, is_line ? 1 : 2);
    shape pairs = in.integers(2, 2 * sizes.size());
    require(std::ranges::min(pairs) >= 0, "its margins cannot be negative");
    sizes.resize(2, 1);
    pairs.resize(4);
    return {is_line,
            x,
            {checked_block(sizes[0]), checked_block(sizes[1])},
            {0, pairs[0], pairs[2], 0, 0, pairs[1], pairs[3], 0}};
  }

  REQUANT_LAZY void finish(operator_import& in, value_id result) const {
    in.finish(is_line ? in.move(ops::squeeze::name, {result, in.make.integers({2})}) : result);
  }
};

REQUANT_LAZY void import_space_to_batch(operator_import& in) {
  const batch_blocks given = batch_blocks::of(in);
  const shape& block = given.block;
  const value_id image = in.relabel(given.image, in.output().quantized);
  const value_id padded = in.move(ops::pad::name, {image, in.make.integers(given.margins)});
  const shape x = in.extents(padded);
  given.finish(in, shuffled(in, padded, {x[0], x[1] / block[0], block[0], x[2] / block[1], block[1], x[3]},
                            {2, 4, 0, 1, 3, 5}, {x[0] * block[0] * block[1], x[1] / block[0], x[2] / block[1], x[3]}));
}

REQUANT_LAZY void import_batch_to_space(operator_import& in) {
  const batch_blocks given = batch_blocks::of(in);
  const shape& block = given.block;
  const shape x = in.extents(given.image);
  const shape whole{x[0] / (block[0] * block[1]), x[1] * block[0], x[2] * block[1], x[3]};
  const value_id image =
      shuffled(in, given.image, {block[0], block[1], whole[0], x[1], x[2], x[3]}, {2, 3, 0, 4, 1, 5}, whole);
  const shape starts{given.margins[1], given.margins[2]};
  const shape ends{whole[1] - given.margins[5], whole[2] - given.margins[6]};
  require(starts[0] <= ends[0] && starts[1] <= ends[1], "it crops more than there is");
  given.finish(in, in.move(ops::slice::name,
                           {image, in.make.integers(starts), in.make.integers(ends), in.make.integers({1, 2})}));
}

REQUANT_LAZY rule_table<operator_reader> shape_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"BATCH_TO_SPACE_ND", import_batch_to_space},
      {"BROADCAST_ARGS", import_broadcast_args},
      {"BROADCAST_TO", import_with_list<ops::expand>},
      {"DEPTH_TO_SPACE", import_depth_to_space},
      {"EXPAND_DIMS", import_with_list<ops::unsqueeze>},
      {"FILL", import_fill},
      {"ONE_HOT", import_one_hot},
      {"RANGE", import_range},
      {"RANK", import_rank},
      {"RESHAPE", import_reshape},
      {"SHAPE", import_shape},
      {"SPACE_TO_BATCH_ND", import_space_to_batch},
      {"SPACE_TO_DEPTH", import_space_to_depth},
      {"SQUEEZE", import_squeeze},
      {"TILE", import_with_list<ops::tile>},
      {"TRANSPOSE", import_transpose},
      {"ZEROS_LIKE", import_zeros_like},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
