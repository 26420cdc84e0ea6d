// The fields that shape a layer's multipliers M / 2^N.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/compass/job/amend/draft.hpp>

namespace requant::detail::cfg {

/// The NPU takes no wider mantissa.
inline constexpr int most_multiplier_bits = 15;

REQUANT_LAZY bool is_elementwise(const layer& subject) {
  return subject.type == "Eltwise" || subject.type == "Add" || subject.type == "Sub" || subject.type == "Mul";
}

/// The multipliers that give a layer's output. The weights of an elementwise layer's operands are not among them.
REQUANT_LAZY std::vector<multiplier> output_multipliers(const layer& subject) {
  std::vector<multiplier> scales = compass::stored_multipliers(subject);
  if (is_elementwise(subject)) scales.resize(1);
  return scales;
}

REQUANT_LAZY void set_output_multipliers(layer& subject, const std::vector<multiplier>& scales) {
  shape listed = subject.numbers("scale");
  subject.constants.erase("scale");
  subject.constants.erase("shift");
  for (const char* key : {"scale_value", "scale_type", "shift_value", "shift_type"}) {
    subject.entries.erase(key);
  }
  compass::set_multipliers(subject, scales);
  if (!is_elementwise(subject) || listed.size() == 1) return;
  listed.front() = scales.front().mantissa;
  subject.set("scale_value", listed);
  subject.set("scale_type", std::vector<std::string>(listed.size(), "uint16"));
}

/// What those multipliers approximate. It is empty for a layer to which `multiplier_bits` does not apply.
REQUANT_LAZY std::vector<double> exact_ratios(const layer& subject) {
  const double output = subject.top().scale;
  if (subject.is_weighted()) {
    std::vector<double> ratios = compass::parameters_of(subject, "biases_scale", 1);
    std::ranges::for_each(ratios, [&](double& sums) { sums = output / sums; });
    return ratios;
  }
  if (subject.type == "Activation" && subject.word("method") == "LEAKYRELU") return {output / subject.bottom(0).scale};
  if (subject.type != "MatMul" && !is_elementwise(subject)) return {};
  const shape listed = subject.numbers("scale");
  if (listed.size() == 1) return {output * subject.folded_factor / subject.bottom(0).scale / subject.bottom(1).scale};
  const std::size_t heavier = listed.at(1) >= listed.at(2) ? 0 : 1;  // its weight was rounded the least
  return {output / subject.bottom(heavier).scale / static_cast<double>(listed[heavier + 1])};
}

/// Whether `scale` is `ratio`, but for the rounding of a mantissa of 8 bits and of a shared shift.
REQUANT_LAZY bool approximates(multiplier scale, double ratio) {
  return std::abs(scale.value() - ratio) <= ratio / 64 + (scale.shift > 0 ? power_of_two(-scale.shift) : 0);
}

/// `multiplier_bits` and `unify_shifts_for_aiff`.
REQUANT_LAZY void derive_multipliers(layer& subject, draft& written) {
  const std::optional<int> asked = written.number(subject, "multiplier_bits");
  const bool shares_shift = written.flag(subject, "unify_shifts_for_aiff");
  if (!asked && (shares_shift || !subject.has_constant("scale"))) return;
  const std::vector<double> ratios = exact_ratios(subject);
  if (ratios.empty()) return;
  if (!approximates(output_multipliers(subject).front(), ratios.front())) {
    return written.warn(subject, "multiplier_bits is not followed where a multiplier is more than a ratio of scales");
  }
  const int bits = std::min(asked.value_or(subject.top().format.bits), most_multiplier_bits);
  std::vector<multiplier> scales(ratios.size());
  std::ranges::transform(ratios, scales.begin(), [&](double ratio) { return compass_multiplier(ratio, bits); });
  if (shares_shift && scales.size() > 1) harmonise_channels(arithmetic_kind::compass, scales);
  set_output_multipliers(subject, scales);
  written.computes_otherwise = true;
}

/// A negative shift moves into its mantissa, which keeps the product. Compass saturates the mantissa instead.
REQUANT_LAZY void make_shifts_positive(layer& subject) {
  if (!subject.is_weighted() && !is_elementwise(subject) && subject.numbers("scale").size() > 1) return;
  std::vector<multiplier> scales = output_multipliers(subject);
  const std::vector<multiplier> before = scales;
  for (multiplier& scale : scales) {
    const bool fits = scale.value() < power_of_two(most_multiplier_bits);
    if (scale.shift < 0 && fits) scale = {static_cast<std::int32_t>(scale.value()), 0};
  }
  if (scales != before) set_output_multipliers(subject, scales);
}

REQUANT_LAZY bool has_negative_shift(const layer& subject) {
  const auto is_negative = [](const auto& entry) {
    return entry.first.ends_with("shift_value") && entry.second.find('-') != std::string::npos;
  };
  return std::ranges::any_of(subject.entries, is_negative) ||
         (subject.has_constant("shift") && std::ranges::min(subject.numbers("shift")) < 0);
}

/// The NPU shifts the sums of all channels early by one amount, so they must share their shift.
REQUANT_LAZY void shift_early(layer& subject, int remaining, draft& written) {
  const shape shifts = subject.numbers("shift");
  if (std::ranges::min(shifts) != std::ranges::max(shifts)) {
    return written.warn(subject, "remain_shift is not followed where the channels have shifts of their own");
  }
  subject.set("remain_shift", remaining);
  written.computes_otherwise = true;
}

REQUANT_LAZY void amend_multipliers(layer& subject, draft& written) {
  if (subject.is_float()) return;
  const bool has_multiplier = subject.has_numbers("scale") && subject.has_numbers("shift");
  if (has_multiplier) derive_multipliers(subject, written);
  if (written.flag(subject, "force_shift_positive") && has_negative_shift(subject)) {
    if (has_multiplier) make_shifts_positive(subject);
    if (has_negative_shift(subject)) written.warn(subject, "force_shift_positive leaves a shift negative");
  }
  const std::optional<int> remaining = written.number(subject, "remain_shift");
  if (remaining && has_multiplier && (subject.is_weighted() || subject.type == "MatMul")) {
    shift_early(subject, *remaining, written);
  }
}

}  // namespace requant::detail::cfg
