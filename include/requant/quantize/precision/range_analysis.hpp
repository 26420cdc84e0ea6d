// The ranges and widths that hold at any length and position, whatever calibration saw.
#pragma once

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <string>
#include <vector>

#include <requant/quantize/precision/default_widths.hpp>
#include <requant/quantize/precision/growth.hpp>
#include <requant/quantize/precision/time_model.hpp>

namespace requant::detail {

/// Whether the user has said how a node is to be rounded.
REQUANT_LAZY bool has_fixed_width(const node& subject, const graph& part, const recipe& choices) {
  const auto is_fixed = [&](value_id id) {
    return id != no_value && (choices.fixed_value_bits.contains(part.values[id].name) ||
                              choices.value_scales.contains(part.values[id].name));
  };
  return choices.float_nodes.contains(subject.name) || choices.fixed_weight_bits.contains(subject.name) ||
         std::ranges::any_of(subject.outputs, is_fixed);
}

class range_analysis {
 public:
  struct liberties {
    bool widens = false;       ///< values may get 16 bits, and ranges that are only likely to be needed
    bool leaves_wide = false;  ///< nodes may work on wide numbers
  };

  REQUANT_LAZY range_analysis(const graph& part, const calibration& calibrated, liberties allowed, recipe& choices)
      : part_(part), calibrated_(calibrated), allowed_(allowed), choices_(choices), growth_(part, calibrated) {}

  /// `most_time` is what one node may take in wide numbers.
  REQUANT_LAZY void apply(double most_time) {
    if (allowed_.leaves_wide) keep_growth_wide(most_time);
    for (const node& current : part_.nodes) {
      if (!current.has_input(0) || !current.has_output(0) || !is_floating(part_.values[current.outputs[0]].type))
        continue;
      note_bounds(current);
      if (allowed_.widens) note_average(current);
      if (allowed_.widens && needs_room(current)) choices_.value_bits[name_of(current.outputs[0])] = wide_bits;
    }
  }

 private:
  const std::string& name_of(value_id id) const { return part_.values[id].name; }

  /// Wide numbers help only where the growth ends before a layer needs codes: in a bounded function, a logarithm, a
  /// quotient, a comparison or an output.
  REQUANT_LAZY void keep_growth_wide(double most_time) {
    const auto grows = [&](value_id id) { return growth_.grows(id); };
    std::vector<bool> ends_well(part_.values.size());
    if (&part_ == &calibrated_.fused())
      std::ranges::for_each(part_.outputs, [&](value_id id) { ends_well[id] = true; });

    for (const node& current : std::views::reverse(part_.nodes)) {
      if (!current.has_output(0) || growth_.is_planned(current.outputs[0])) continue;
      const bool is_layer = calibrated_.operators().has(current, trait::weighted);
      const bool passes_on =
          std::ranges::any_of(current.outputs, [&](value_id id) { return grows(id) && ends_well[id]; });
      const auto stops = [&](const auto& test) {
        return std::ranges::any_of(current.inputs, test) && std::ranges::none_of(current.outputs, test);
      };
      const bool ends = !is_layer && (stops(grows) || stops([&](value_id id) { return growth_.grows_fast(id); }));
      if (!passes_on && !ends) continue;
      const double time = time_model::when_wide({&current, &part_, node_work::of(current, part_, calibrated_)});
      if (!has_wide_form(current, calibrated_.operators()) || has_fixed_width(current, part_, choices_) ||
          time > most_time)
        continue;
      choices_.wide_nodes.insert(current.name);
      for (const value_id id : current.inputs) {
        if (grows(id)) ends_well[id] = true;
      }
    }
  }

  REQUANT_LAZY void note_bounds(const node& source) {
    const std::string& name = name_of(source.outputs[0]);
    if (source.is<ops::softmax>()) {
      const bool is_open = growth_.has_open_length(source);
      if (is_open || allowed_.widens) choices_.bounds[name] = {{0, 1}, is_open};
    } else if (source.is<ops::table>()) {
      const bool is_open = growth_.grows(source.inputs[0]);
      if (!is_open && !allowed_.widens) return;
      if (const auto bounds = growth_.limits_of(source).bounds()) choices_.bounds[name] = {*bounds, is_open};
    } else if (calibrated_.operators().has(source, trait::rearranges)) {
      const auto found = choices_.bounds.find(name_of(source.inputs[0]));
      if (found != choices_.bounds.end()) choices_.bounds[name] = found->second;
    }
  }

  /// The average of fewer terms than calibration saw comes nearer to their extremes.
  REQUANT_LAZY void note_average(const node& source) {
    const bool is_mean = source.is<ops::reduce_mean, ops::global_average_pool>();
    const bool is_attention = source.is<ops::matmul>() && growth_[source.inputs[0]].sums_to_one;
    if ((!is_mean && !is_attention) || !growth_.has_open_length(source)) return;
    const std::string& terms = name_of(source.inputs[is_mean ? 0 : 1]);
    if (calibrated_.statistics().contains(terms)) choices_.averaged_values[name_of(source.outputs[0])] = terms;
  }

  /// Over a long row most probabilities are below a step of 1/255. A mean is far smaller than its range. What grows, or
  /// is made of what does, gets the room that 16 bits bring.
  REQUANT_LAZY bool needs_room(const node& source) const {
    if (source.is<ops::softmax>()) return growth_.has_open_length(source);
    if (source.is<ops::matmul>() && growth_[source.inputs[0]].sums_to_one) return false;
    const std::string& name = name_of(source.outputs[0]);
    const bool keeps_probabilities = growth_[source.outputs[0]].sums_to_one && !source.is<ops::mul>() &&
                                     std::ranges::any_of(source.inputs, [&](value_id id) {
                                       return id != no_value && choices_.value_bits.contains(name_of(id));
                                     });
    const bool is_sum = is_reduction(source) || source.is<ops::cum_sum, ops::matmul>();
    return keeps_probabilities || choices_.averaged_values.contains(name) ||
           choices_.wide_nodes.contains(source.name) ||
           (growth_.grows(source.outputs[0]) && (is_sum || growth_.is_planned(source.outputs[0])));
  }

  const graph& part_;
  const calibration& calibrated_;
  liberties allowed_;
  recipe& choices_;
  growth_analysis growth_;
};

REQUANT_LAZY void analyse_ranges(const calibration& calibrated, range_analysis::liberties allowed, recipe& choices) {
  const double most_time = std::max(work_of(calibrated), 1e8);
  for_each_part(calibrated.fused(),
                [&](const graph& part) { range_analysis(part, calibrated, allowed, choices).apply(most_time); });
}

}  // namespace requant::detail
