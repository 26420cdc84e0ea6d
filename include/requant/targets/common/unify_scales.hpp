// Giving the inputs of an operator one scale, by changing the layers that compute them.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <requant/passes/pass_manager.hpp>

namespace requant {

enum class shared_scale : std::uint8_t { largest, smallest, mean, output };

/// Each input keeps its codes and its zero point. All but `largest` may clip.
struct unified_scales {
  /// Picks among the nodes that have several quantized inputs. If empty, it picks them all.
  std::function<bool(const node&)> layers{};

  shared_scale choice = shared_scale::largest;

  /// Through how many nodes that keep their input's scale the new one may travel. Beyond that, a Requantize gives it.
  int depth = 20;

  /// A node whose largest input scale is at most this many times its smallest is left alone.
  double threshold = 1.05;
};

namespace detail {

/// Each node follows the first rule that picks it. Nodes go in order, so a later one may change an earlier one's
/// inputs.
REQUANT_API pass unifying_pass(std::vector<unified_scales> rules);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/common/unify_scales.ipp>
#endif
