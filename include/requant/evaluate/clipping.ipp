// Finding the range of each input, and counting what lies outside.
#pragma once

#include <algorithm>
#include <cmath>

#include <requant/evaluate/clipping.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>

namespace requant {

REQUANT_API std::string input_clipping::warning() const {
  const double percent =
      100 * static_cast<double>(unforeseen) / static_cast<double>(std::max<std::uint64_t>(elements, 1));
  return detail::text("input '", name, "' is clipped: ", std::lround(percent), " % of its numbers lie outside ",
                      foreseen.min, " to ", foreseen.max, ", for which the model was calibrated; they run from ",
                      seen.min, " to ", seen.max, ". Prepare the samples as those for calibration were");
}

namespace detail {

REQUANT_LAZY bool serves_as_mask(value_id codes, const rewriter& links) {
  return std::ranges::all_of(links.users(codes), [&](const node* user) {
    return user->is<ops::cast>() && user->has_output(0) && links[user->outputs[0]].type == dtype::boolean;
  });
}

/// The Quantize that an input meets, perhaps after changes of layout. Of a mask, only whether it is zero matters.
REQUANT_LAZY const node* conversion_of(value_id input, const rewriter& links, const registry& operators) {
  for (std::vector pending{input}; !pending.empty();) {
    const value_id id = pending.back();
    pending.pop_back();
    for (const node* user : links.users(id)) {
      if (!user->has_output(0) || user->inputs[0] != id) continue;
      const value_id result = user->outputs[0];
      if (user->is<ops::quantize>() && links[result].quantized && !serves_as_mask(result, links)) return user;
      const bool keeps_numbers = user->is<ops::cast, ops::transpose>() || operators.has(*user, trait::reshapes);
      if (keeps_numbers && !links[result].quantized) pending.push_back(result);
    }
  }
  return nullptr;
}

REQUANT_LAZY void count_clipping(float number, float scale, input_clipping& tally) noexcept {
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

}  // namespace detail

REQUANT_API clipping_meter::clipping_meter(graph model, const registry& operators) {
  const detail::rewriter links(model);
  for (std::size_t position = 0; position < model.inputs.size(); ++position) {
    const node* conversion = detail::conversion_of(model.inputs[position], links, operators);
    if (conversion == nullptr) continue;
    const quantization& codes = *links[conversion->outputs[0]].quantized;
    const real_range held = detail::range_of(codes);
    const std::vector<float> calibrated = conversion->as<ops::quantize>().calibrated_range;
    const real_range foreseen = calibrated.size() != 2
                                    ? held
                                    : real_range{std::min(held.min, calibrated[0]), std::max(held.max, calibrated[1])};
    counts_.push_back({links[model.inputs[position]].name, held, foreseen});
    sources_.push_back({position, codes.maps.front().scale});
  }
}

REQUANT_API void clipping_meter::add(std::span<const tensor> inputs) {
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    detail::require(sources_[i].position < inputs.size(), "input '", counts_[i].name, "' is missing");
    for (const float number : detail::to_vector<float>(inputs[sources_[i].position])) {
      detail::count_clipping(number, sources_[i].scale, counts_[i]);
    }
  }
}

}  // namespace requant
