// Feature-map tiling: a run of layers is copied for each overlapping tile, between Slices and Concats. No bit changes.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <requant/passes/pass_manager.hpp>

namespace requant {

/// The nodes from the one called `first` to the one called `last`, in the graph's order, as `rows` x `columns` tiles.
struct tiled_span {
  std::string first{};
  std::string last{};
  int rows = 1;
  int columns = 1;
};

/// The first of the three ways that is given decides: `spans`, `sram_bytes`, or `rows` and `columns`.
struct tiling_options {
  std::vector<tiled_span> spans{};

  /// The grid for every run of layers that can be tiled.
  int rows = 1;
  int columns = 1;

  /// A run ends before the tiles of a layer's input would exceed the whole of it by more than this share.
  double most_overlap = 0.5;

  /// Layers whose feature maps exceed this are tiled until what each reads and writes for one tile fits.
  std::size_t sram_bytes = 0;

  /// The most inputs of a Concat that joins tiles.
  int most_joined = 3;
};

namespace detail {

/// Tiles feature maps [N, H, W, C] of known height and width, through convolutions, pools, elementwise operators,
/// Linear, MatMul and joins of channels.
REQUANT_API pass tiling_pass(tiling_options options);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/common/tiling.ipp>
#endif
