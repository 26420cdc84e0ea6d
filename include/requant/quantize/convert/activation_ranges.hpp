// The quantization of each computed value: its calibrated range, narrowed by what the nodes around it allow.
#pragma once

#include <algorithm>
#include <cmath>

#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/passes/tables.hpp>
#include <requant/quantize/calibrate/ranges.hpp>
#include <requant/quantize/convert/table_inputs.hpp>
#include <requant/quantize/recipe.hpp>

namespace requant::detail {

class activation_ranges {
 public:
  REQUANT_LAZY activation_ranges(const model_statistics& statistics, const recipe& choices)
      : statistics_(statistics), choices_(choices) {}

  REQUANT_LAZY const value_statistics* find(const value& subject) const {
    const auto found = statistics_.find(subject.name);
    return found == statistics_.end() ? nullptr : &found->second;
  }

  REQUANT_LAZY real_range observed(const value& subject) const {
    if (const quantization* given = stated(subject)) return range_of(*given);
    if (!subject.constant) return seen(subject.name).extrema();
    const float_summary summary = summarise(to_vector<float>(*subject.constant));
    return summary.is_empty() ? real_range{} : real_range{summary.min, summary.max};
  }

  /// The value whose range serves for `id`. A part of a Concat takes that of the whole, which saves rounding it twice.
  /// It may be transposed on its way there, as a change of layout does.
  REQUANT_LAZY value_id range_owner(value_id id, const graph_editor& edit) const {
    for (value_id reached = id; const node* user = edit.sole_user(reached); reached = user->outputs[0]) {
      if (shares_codes_of(*user, edit[id], edit)) {
        id = user->outputs[0];
      } else if (!user->is<ops::transpose>() || choices_.leaves_unrounded(*user)) {
        break;
      }
    }
    return id;
  }

  REQUANT_LAZY quantization of(value_id id, const graph_editor& edit) const {
    if (const quantization* given = stated(edit[id])) return *given;
    id = range_owner(id, edit);
    const node* user = edit.sole_user(id);
    const scheme wanted = choices_.of_value(edit[id].name);
    if (const auto tuned = choices_.tuned_ranges.find(edit[id].name); tuned != choices_.tuned_ranges.end()) {
      return fit(wanted, tuned->second);
    }
    real_range range = calibrated_range(edit[id].name, wanted);
    if (const auto factor = choices_.range_factors.find(edit[id].name); factor != choices_.range_factors.end()) {
      range = {range.min * factor->second, range.max * factor->second};
    }
    if (!choices_.calibrator_of_value(edit[id].name).choose) {
      if (choices_.leaves_room_for_few && has_one_sign_by_chance(id, edit)) {
        const float reach = std::max(-range.min, range.max);
        range = {-reach, reach};
      }
      range = by_structure(range, edit[id].name, wanted);
    }
    if (const node* source = edit.producer(id)) range = within_bounds(range, *source);
    // Only whether it is zero matters, however large it is: a mask, mostly.
    const auto tests_for_zero = [&](const node* reader) {
      return reader->is<ops::cast>() && edit[reader->outputs[0]].type == dtype::boolean;
    };
    if (edit.is_input(id) && !edit.is_output(id) && std::ranges::all_of(edit.users(id), tests_for_zero)) {
      range = {-0x1p-12F, 0x1p-12F};
    }
    return user != nullptr && user->is<ops::table>() ? as_table_needs(wanted, range, *user, edit.operators())
                                                     : fit(wanted, range);
  }

  /// Symmetric codes are unsigned only where there is no negative number.
  REQUANT_LAZY static scheme holding(scheme wanted, real_range range) {
    wanted.is_signed = wanted.is_signed || (wanted.balance != symmetry::asymmetric && range.min < 0);
    return wanted;
  }

  /// An empty range gets a fine step and not a step of 1, since the next layer's bias is measured in it.
  REQUANT_LAZY static quantization fit(scheme wanted, real_range range) {
    wanted = holding(wanted, range);
    if (range == real_range{}) range.max = 0x1p-12F;
    return {{wanted.fit(range)}, wanted.codes()};
  }

 private:
  REQUANT_LAZY const quantization* stated(const value& subject) const {
    const auto found = choices_.value_scales.find(subject.name);
    return subject.constant || found == choices_.value_scales.end() ? nullptr : &found->second;
  }

  REQUANT_LAZY const value_statistics& seen(const std::string& name) const {
    const auto found = statistics_.find(name);
    require(found != statistics_.end(), "calibration never reached '", name, "': add samples that take its branch");
    return found->second;
  }

  REQUANT_LAZY bool shares_codes_of(const node& user, const value& part, const graph_editor& edit) const {
    if (!user.is<ops::concat>() || choices_.leaves_unrounded(user)) return false;
    const int bits_of_whole = choices_.of_value(edit[user.outputs[0]].name).bits;
    return setting_or(choices_.fixed_value_bits, part.name, bits_of_whole) == bits_of_whole;
  }

  REQUANT_LAZY real_range calibrated_range(const std::string& name, const scheme& wanted) const {
    const value_statistics& record = seen(name);
    distribution numbers{name, record.extrema(), with_headroom(record, wanted.bits), {}, {}, &record};
    if (choices_.leaves_room_for_few && wanted.bits <= 8 && !choices_.calibrator_of_value(name).choose) {
      const real_range roomy = with_room_for_few_numbers(record, wanted.bits);
      numbers.usual = {std::min(numbers.usual.min, roomy.min), std::max(numbers.usual.max, roomy.max)};
    }
    // Headroom must not be what makes a tensor negative, and so signed.
    if (numbers.extrema.min >= 0) numbers.usual.min = std::max(numbers.usual.min, 0.0F);
    if (const auto given = choices_.given_ranges.find(name); given != choices_.given_ranges.end()) {
      numbers.given = given->second;
    }
    return chosen_range(choices_.calibrator_of_value(name), numbers, holding(wanted, numbers.extrema));
  }

  /// Whether `id` is a product or quotient of two values that each take both signs, and did so together in every
  /// sample.
  REQUANT_LAZY bool has_one_sign_by_chance(value_id id, const graph_editor& edit) const {
    const node* source = edit.producer(id);
    if (source == nullptr || !source->is<ops::mul, ops::div, ops::matmul>()) return false;
    if (!source->is<ops::matmul>() && source->inputs[0] == source->inputs[1]) return false;
    const auto takes_both_signs = [&](value_id subject) {
      const value_statistics* record = edit[subject].constant ? nullptr : find(edit[subject]);
      return record != nullptr && record->extrema().min < 0 && record->extrema().max > 0;
    };
    return takes_both_signs(source->inputs[0]) && takes_both_signs(source->inputs[1]) && !takes_both_signs(id);
  }

  /// Bounds that nothing suggests will be reached are taken where they cost little: a third of a bit, and half of the
  /// bits above eight.
  REQUANT_LAZY real_range by_structure(real_range range, const std::string& name, const scheme& wanted) const {
    if (const auto source = choices_.averaged_values.find(name); source != choices_.averaged_values.end()) {
      const real_range whole = seen(source->second).extrema();
      range = {std::min(range.min, whole.min), std::max(range.max, whole.max)};
    }
    const auto found = choices_.bounds.find(name);
    if (found == choices_.bounds.end()) return range;
    const auto& [bounds, are_reached] = found->second;
    const auto span_of = [](real_range held) { return std::max(held.max, 0.0F) - std::min(held.min, 0.0F); };
    const real_range within = clamped(range, bounds);
    const double affordable = std::exp2(1.0 / 3 + std::max(wanted.bits - 8, 0) / 2.0);
    return are_reached || span_of(bounds) <= affordable * span_of(within) ? bounds : within;
  }

  REQUANT_LAZY static real_range within_bounds(real_range range, const node& source) {
    const auto bounds = source.as<layer_clamp>();
    const float high = source.is<ops::softmax>() ? 1 : bounds.max;
    return {std::max(range.min, bounds.min), std::min(range.max, high)};
  }

  REQUANT_LAZY static quantization as_table_needs(const scheme& wanted, real_range range, const node& table,
                                                  const registry& operators) {
    const auto function = function_of_body(table.bodies.at(0), operators);
    const double rise = std::abs(function(range.max) - function(range.min));
    quantization fitted = fit(wanted, std::isfinite(rise) ? without_flat_ends(range, function, rise * 0x1p-18) : range);
    if (wanted.bits <= 8 && !wanted.power_of_two)
      fitted.maps.front() = with_jump_between_codes(fitted.per_tensor(), fitted.codes, function);
    return fitted;
  }

  const model_statistics& statistics_;
  const recipe& choices_;
};

}  // namespace requant::detail
