// The target `zhouyi`: Arm China's NPUs, which accept what can be written as Compass IR.
#pragma once

#include <functional>
#include <vector>

#include <requant/targets/common/tiling.hpp>
#include <requant/targets/common/unify_scales.hpp>
#include <requant/targets/target.hpp>

namespace requant {

struct zhouyi_options {
  /// Whether a uniform factor beside a MatMul joins it.
  bool merge_matmul_mul = true;

  /// Whether a Linear whose result is split becomes one for each part.
  bool split_qkv_fc = false;

  /// Picks among the Tables of 2^21 elements or more those that may become x * gate(x). If empty, it picks none.
  std::function<bool(const node&)> decomposed_activations{};

  /// Picks the bilinear resizes that may become convolutions. If empty, it picks none.
  std::function<bool(const node&)> resizes_as_convolutions{};

  std::vector<unified_scales> unify{};
  tiling_options tiling{};
};

/// The passes that are worth running before a model is quantized. They leave codes alone.
REQUANT_API std::vector<pass> zhouyi_float_passes(const zhouyi_options& options = {});

/// `operators` must outlive the target.
REQUANT_API lowering_target zhouyi_target(const zhouyi_options& options = {},
                                          const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/zhouyi/target.ipp>
#endif
