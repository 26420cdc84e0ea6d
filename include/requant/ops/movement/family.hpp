// Operators that rearrange elements by a pattern that is fixed when the graph is planned.
#pragma once

#include <requant/ops/movement/concat.hpp>
#include <requant/ops/movement/pad.hpp>
#include <requant/ops/movement/reshape.hpp>
#include <requant/ops/movement/shape.hpp>
#include <requant/ops/movement/slice.hpp>
#include <requant/ops/movement/transpose.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using movement_family = family<reshape, flatten, squeeze, unsqueeze, bit_cast, transpose, move_axis, depth_to_space,
                               space_to_depth, concat, split, slice, expand, tile, pad, center_crop_pad, shape_of, size,
                               constant_of_shape, range, eye_like, cast_like>;

}  // namespace requant::ops::inline REQUANT_TARGET
