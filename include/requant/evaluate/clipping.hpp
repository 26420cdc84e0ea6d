// Counting the numbers that a quantized model's inputs cannot hold, such as pixels of 0 to 255 where it was calibrated
// on 0 to 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <requant/graph/rewriter.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>

namespace requant {

/// What became of one input, over all the samples that were counted.
struct input_clipping {
  std::string name;
  real_range held;      ///< what its codes stand for
  real_range foreseen;  ///< the same or, where calibration chose to clip, all that it saw
  real_range seen{std::numeric_limits<float>::infinity(), -std::numeric_limits<float>::infinity()};
  std::uint64_t elements = 0;
  std::uint64_t clipped = 0;     ///< those more than a step outside `held`
  std::uint64_t unforeseen = 0;  ///< those more than a step outside `foreseen`
  double energy = 0;             ///< the sum of the squares of all
  double unforeseen_energy = 0;  ///< the same of how far they lie outside `foreseen`

  /// Whether far more is clipped than calibration foresaw: over 1 % of the numbers, and over 1 % of their energy.
  bool is_excessive() const noexcept {
    constexpr double share = 0.01;
    return static_cast<double>(unforeseen) > share * static_cast<double>(elements) &&
           unforeseen_energy > share * energy;
  }

  std::string warning() const {
    const double percent =
        100 * static_cast<double>(unforeseen) / static_cast<double>(std::max<std::uint64_t>(elements, 1));
    return detail::text("input '", name, "' is clipped: ", std::lround(percent), " % of its numbers lie outside ",
                        foreseen.min, " to ", foreseen.max, ", for which the model was calibrated; they run from ",
                        seen.min, " to ", seen.max, ". Prepare the samples as those for calibration were");
  }
};

/// Give it the inputs of each run. It counts nothing for a float model.
class clipping_meter {
 public:
  explicit clipping_meter(graph model) {
    const detail::rewriter links(model);
    for (std::size_t position = 0; position < model.inputs.size(); ++position) {
      const node* conversion = conversion_of(model.inputs[position], links);
      if (conversion == nullptr) continue;
      const quantization& codes = *links[conversion->outputs[0]].quantized;
      const real_range held = detail::range_of(codes);
      const auto calibrated = detail::attribute_or(conversion->attributes, "calibrated_range", std::vector<float>{});
      const real_range foreseen =
          calibrated.size() != 2 ? held
                                 : real_range{std::min(held.min, calibrated[0]), std::max(held.max, calibrated[1])};
      counts_.push_back({links[model.inputs[position]].name, held, foreseen});
      sources_.push_back({position, codes.maps.front().scale});
    }
  }

  /// Takes one tensor for each of the model's inputs.
  void add(std::span<const tensor> inputs) {
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      detail::require(sources_[i].position < inputs.size(), "input '", counts_[i].name, "' is missing");
      for (const float number : detail::to_vector<float>(inputs[sources_[i].position])) {
        count(number, sources_[i].scale, counts_[i]);
      }
    }
  }

  /// One for each input that the model rounds to codes.
  std::span<const input_clipping> counts() const noexcept { return counts_; }

 private:
  struct source {
    std::size_t position;
    float scale;
  };

  /// The Quantize that an input meets, perhaps after changes of layout. Of a mask, only whether it is zero matters.
  static const node* conversion_of(value_id input, const detail::rewriter& links) {
    for (std::vector pending{input}; !pending.empty();) {
      const value_id id = pending.back();
      pending.pop_back();
      for (const node* user : links.users(id)) {
        if (!user->has_output(0) || user->inputs[0] != id) continue;
        const value_id result = user->outputs[0];
        if (user->is<ops::quantize>() && links[result].quantized && !is_mask(result, links)) return user;
        if (keeps_numbers(*user) && !links[result].quantized) pending.push_back(result);
      }
    }
    return nullptr;
  }

  static bool keeps_numbers(const node& subject) {
    const std::string& op = subject.op;
    return op == "Cast" || op == "Identity" || op == "Reshape" || op == "Squeeze" || op == "Transpose" ||
           op == "Unsqueeze";
  }

  static bool is_mask(value_id codes, const detail::rewriter& links) {
    return std::ranges::all_of(links.users(codes), [&](const node* user) {
      return user->is<ops::cast>() && user->has_output(0) && links[user->outputs[0]].type == dtype::boolean;
    });
  }

  static void count(float number, float scale, input_clipping& tally) noexcept {
    constexpr double largest = std::numeric_limits<float>::max();
    const double finite = std::isnan(number) ? 0 : std::clamp<double>(number, -largest, largest);
    const auto excess = [&](real_range range) { return std::max({range.min - finite, finite - range.max, 0.0}); };
    tally.seen = {std::min(tally.seen.min, number), std::max(tally.seen.max, number)};
    tally.elements += 1;
    tally.energy += finite * finite;
    if (excess(tally.held) <= scale) return;
    tally.clipped += 1;
    const double beyond = excess(tally.foreseen);
    tally.unforeseen += beyond > scale ? 1 : 0;
    tally.unforeseen_energy += beyond * beyond;
  }

  std::vector<input_clipping> counts_;
  std::vector<source> sources_;
};

}  // namespace requant
