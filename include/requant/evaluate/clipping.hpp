// Counting the numbers that a quantized model's inputs cannot hold, such as pixels of 0 to 255 where it was calibrated
// on 0 to 1.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// What became of one input, over all the samples that were counted.
struct input_clipping {
  std::string name{};
  real_range held{};      ///< what its codes stand for
  real_range foreseen{};  ///< the same or, where calibration chose to clip, all that it saw
  real_range seen{std::numeric_limits<float>::infinity(), -std::numeric_limits<float>::infinity()};
  std::uint64_t elements = 0;
  std::uint64_t clipped = 0;     ///< those more than a step outside `held`
  std::uint64_t unforeseen = 0;  ///< those more than a step outside `foreseen`
  double energy = 0;             ///< the sum of the squares of all
  double unforeseen_energy = 0;  ///< the same of how far they lie outside `foreseen`

  /// Whether far more is clipped than calibration foresaw: over 1 % of the numbers, and over 1 % of their energy.
  REQUANT_LAZY bool is_excessive() const noexcept {
    constexpr double share = 0.01;
    return static_cast<double>(unforeseen) > share * static_cast<double>(elements) &&
           unforeseen_energy > share * energy;
  }

  REQUANT_API std::string warning() const;
};

/// Give it the inputs of each run. It counts nothing for a float model.
class clipping_meter {
 public:
  REQUANT_API explicit clipping_meter(graph model, const registry& operators = builtin_operators());

  /// Takes one tensor for each of the model's inputs.
  REQUANT_API void add(std::span<const tensor> inputs);

  /// One for each input that the model rounds to codes.
  std::span<const input_clipping> counts() const noexcept { return counts_; }

 private:
  struct source {
    std::size_t position;
    float scale;
  };

  std::vector<input_clipping> counts_;
  std::vector<source> sources_;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/evaluate/clipping.ipp>
#endif
