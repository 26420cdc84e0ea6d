// Operators that rearrange elements by a pattern that is fixed when the graph is planned.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <requant/core/config.hpp>
#include <requant/core/shape.hpp>
#include <requant/graph/attributes.hpp>
#include <requant/graph/family.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant {
namespace detail {

/// What DepthToSpace and SpaceToDepth share. Both are channel-first, and transpose six axes.
struct block_shuffle {
  std::int64_t blocksize = 0;
  std::string mode = "DCR";  ///< a channel's index is (row, column, depth), or with "CRD" (depth, row, column)

  void fields(auto& visit) {
    visit("blocksize", blocksize);
    visit("mode", mode);
  }
};

}  // namespace detail

namespace ops {

/// In the new shape, -1 stands for what is left over, and 0 for the input's extent unless `allowzero` is set.
struct reshape {
  static constexpr std::string_view name = "Reshape";

  bool allowzero = false;

  void fields(auto& visit) { visit("allowzero", allowzero); }
};

/// To a matrix whose rows are indexed by the axes before `axis`.
struct flatten {
  static constexpr std::string_view name = "Flatten";

  std::int64_t axis = 1;

  void fields(auto& visit) { visit("axis", axis); }
};

/// Drops the axes in input 1, or without it all those of extent 1.
struct squeeze {
  static constexpr std::string_view name = "Squeeze";
};

/// Input 1 lists the axes of the output that are new.
struct unsqueeze {
  static constexpr std::string_view name = "Unsqueeze";
};

/// The same bits as the dtype numbered `to`.
struct bit_cast {
  static constexpr std::string_view name = "BitCast";

  std::int64_t to = 0;

  void fields(auto& visit) { visit("to", to); }
};

/// Axis i of the output is axis perm[i] of the input. Without `perm` the axes are reversed.
struct transpose {
  static constexpr std::string_view name = "Transpose";

  std::optional<shape> perm;

  void fields(auto& visit) { visit("perm", perm); }

  REQUANT_LAZY shape order(std::size_t rank) const {
    if (perm) return *perm;
    shape reversed = detail::first_axes(rank);
    std::ranges::reverse(reversed);
    return reversed;
  }
};

/// A Transpose for a rank that is not yet known: axis `from` goes to position `to`.
struct move_axis {
  static constexpr std::string_view name = "MoveAxis";

  std::int64_t from = 0;
  std::int64_t to = 0;

  void fields(auto& visit) {
    visit("from", from);
    visit("to", to);
  }

  REQUANT_LAZY shape order(std::size_t rank) const { return detail::order_moving(from, to, rank); }
};

/// [N, C * b * b, H, W] to [N, C, H * b, W * b]
struct depth_to_space : detail::block_shuffle {
  static constexpr std::string_view name = "DepthToSpace";
};

/// [N, C, H * b, W * b] to [N, C * b * b, H, W]
struct space_to_depth : detail::block_shuffle {
  static constexpr std::string_view name = "SpaceToDepth";
};

struct concat {
  static constexpr std::string_view name = "Concat";

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }
};

/// Into parts of the lengths in input 1. Without it the parts are equal, but for a shorter last one.
struct split {
  static constexpr std::string_view name = "Split";

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }
};

/// Inputs: x, starts, ends, axes?, steps?. Bounds count from the end if negative, and are clamped to the axis.
struct slice {
  static constexpr std::string_view name = "Slice";
};

/// Broadcasts input 0 with the shape in input 1.
struct expand {
  static constexpr std::string_view name = "Expand";
};

/// Repeats input 0 along each axis as often as input 1 says.
struct tile {
  static constexpr std::string_view name = "Tile";
};

/// Inputs: x, pads (all begins, then all ends), value?, axes?. Modes: constant, edge, reflect, wrap.
struct pad {
  static constexpr std::string_view name = "Pad";

  std::string mode = "constant";

  void fields(auto& visit) { visit("mode", mode); }
};

/// Crops or pads with zeros, evenly on both sides, to the extents in input 1.
struct center_crop_pad {
  static constexpr std::string_view name = "CenterCropPad";

  std::optional<shape> axes;

  void fields(auto& visit) { visit("axes", axes); }
};

/// The extents of the axes from `start` to `end`.
struct shape_of {
  static constexpr std::string_view name = "Shape";

  std::int64_t start = 0;
  std::optional<std::int64_t> end;

  void fields(auto& visit) {
    visit("start", start);
    visit("end", end);
  }
};

/// The number of elements.
struct size {
  static constexpr std::string_view name = "Size";
};

/// `value`, or a float zero, repeated to the shape in input 0.
struct constant_of_shape {
  static constexpr std::string_view name = "ConstantOfShape";

  shared_tensor value;

  void fields(auto& visit) { visit("value", value); }
};

/// start, start + delta, ... up to and excluding limit.
struct range {
  static constexpr std::string_view name = "Range";
};

/// A matrix of the input's shape with ones on diagonal `k`, of the dtype numbered `type` or else the input's.
struct eye_like {
  static constexpr std::string_view name = "EyeLike";

  std::optional<std::int64_t> type;
  std::int64_t k = 0;

  void fields(auto& visit) {
    visit("dtype", type);
    visit("k", k);
  }
};

/// A Cast to the type of input 1, for as long as that is not known.
struct cast_like {
  static constexpr std::string_view name = "CastLike";
};

using movement_family = family<reshape, flatten, squeeze, unsqueeze, bit_cast, transpose, move_axis, depth_to_space,
                               space_to_depth, concat, split, slice, expand, tile, pad, center_crop_pad, shape_of, size,
                               constant_of_shape, range, eye_like, cast_like>;

}  // namespace ops
}  // namespace requant
