// The places where an integer model rounds, and what each does to its outputs.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <requant/quantize/judge/judge.hpp>
#include <requant/quantize/precision/time_model.hpp>

namespace requant::detail {

/// A recipe, the model that it gives, and how well that model does.
struct trial {
  recipe choices;
  graph model{};
  conversion_log log{};
  verdict judged{};

  bool is_made() const noexcept { return !model.outputs.empty(); }
};

/// A place where an integer model rounds: a value with a range of its own, or the constants of a node.
struct rounding_site {
  std::string node;  ///< the node that computes the value or owns the weights
  std::string op;
  std::string value;  ///< empty for weights
  std::string role;   ///< the same for the like sites of repeated blocks
  quantization rounds_to{};
  double own_noise = 0;      ///< the rounding error's energy over the signal's, at the site itself
  double output_noise = 0;   ///< its sensitivity: `verdict::noise`, if nothing else were rounded
  double usual_noise = 0;    ///< its own noise against the usual magnitude, which a few huge numbers hardly move
  std::size_t elements = 0;  ///< for weights, how many they are

  std::vector<const timed_node*> writers{};  ///< of its codes, in order; for weights, their node
  std::vector<const timed_node*> readers{};

  bool is_weights() const noexcept { return value.empty(); }
  int bits() const noexcept { return rounds_to.codes.bits(); }
};

REQUANT_LAZY double total_noise(std::span<const rounding_site> sites) noexcept {
  double sum = 0;
  for (const rounding_site& site : sites) {
    sum += site.output_noise;
  }
  return sum;
}

REQUANT_API std::string some_sites(std::span<const rounding_site> sites);

/// The sites of `made` that have fewer than `too_many_bits`, in its bodies too, with their own noise.
REQUANT_API std::vector<rounding_site> find_sites(calibration& calibrated, const time_model& times, const trial& made,
                                                  int too_many_bits);

/// Measures the sites' sensitivity and orders them by it, the worst first. If `work` is too little for a run a site,
/// those that play the same role in different blocks are rounded together, and share the damage in proportion to their
/// own noise.
REQUANT_API void rank_sites(std::vector<rounding_site>& sites, const trial& made, const calibration& calibrated,
                            judge& measure, double work);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/precision/sensitivity.ipp>
#endif
