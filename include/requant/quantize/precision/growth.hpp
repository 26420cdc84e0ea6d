// Which values grow with a length or a position, so that no calibrated range can hold them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <ranges>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/analysis/sized_copy.hpp>
#include <requant/analysis/symbolic.hpp>
#include <requant/passes/tables.hpp>
#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/precision/function_limits.hpp>
#include <requant/quantize/precision/work.hpp>

namespace requant::detail {

/// For each value, whether no layer or matrix product comes after it.
REQUANT_LAZY std::vector<bool> after_last_products(const graph& part, const registry& operators) {
  std::vector<bool> is_after(part.values.size(), true);
  for (const node& current : std::views::reverse(part.nodes)) {
    const bool multiplies =
        taps_of(current, part, operators) > 0 || (!current.bodies.empty() && !current.is<ops::table>());
    const auto leads_on = [&](value_id id) { return id != no_value && !is_after[id]; };
    if (!multiplies && std::ranges::none_of(current.outputs, leads_on)) continue;
    for (const value_id id : current.inputs) {
      if (id != no_value) is_after[id] = false;
    }
  }
  return is_after;
}

struct growth {
  double degree = 0;         ///< it goes as the length, or the position, to this power
  bool is_masked = false;    ///< how many of its elements are not zero depends on a mask
  bool sums_to_one = false;  ///< it holds the probabilities of a Softmax
};

/// A count, a position and a sum over a symbolic or masked axis have the degree 1. Products add degrees and quotients
/// subtract them. A bounded function, a Softmax and a normalisation bring them back to 0.
class growth_analysis {
 public:
  /// `part` is `calibrated.fused()`, or one of its bodies.
  REQUANT_LAZY growth_analysis(const graph& part, const calibration& calibrated)
      : part_(part),
        calibrated_(calibrated),
        is_planned_(known_when_planned(part, calibrated.operators())),
        is_distance_(terms_of_distances()),
        found_(part.values.size()) {
    for (const value_id id : part.inputs) {
      found_[id].is_masked = is_real(id) && holds_flags(id);
    }
    for (const node& current : part.nodes) {
      for (const value_id id : current.outputs) {
        if (is_real(id)) found_[id] = growth_of(current, id);
      }
    }
  }

  const growth& operator[](value_id id) const { return found_[id]; }
  bool grows(value_id id) const { return id != no_value && found_[id].degree != 0; }
  bool grows_fast(value_id id) const { return id != no_value && std::abs(found_[id].degree) > 4 * logarithmic; }
  bool is_planned(value_id id) const { return is_planned_[id]; }

  /// Whether the length of what a node sums, averages or takes a Softmax of can differ from that in calibration.
  REQUANT_LAZY bool has_open_length(const node& subject) const {
    const value x = with_shape(part_.values[subject.inputs[0]]);
    if (!x.extents) return has_symbolic_inputs(calibrated_.fused());
    const auto is_open = [&](std::int64_t axis) {
      return !x.extents->empty() && is_symbolic_axis(x, resolve_axis(axis, x.extents->size()));
    };
    if (subject.is<ops::softmax>())
      return is_open(subject.as<ops::softmax>().axis) || (subject.has_input(1) && !is_planned_[subject.inputs[1]]);
    if (subject.is<ops::matmul>()) return is_open(-1);
    if (subject.is<ops::global_average_pool>())
      return std::ranges::count(*x.extents | std::views::drop(1), dynamic_extent) > 0;
    const tensor* axes = subject.has_input(1) ? part_.values[subject.inputs[1]].constant.get() : nullptr;
    return axes == nullptr || axes->size() == 0 ? !is_static(*x.extents)
                                                : std::ranges::any_of(to_vector<std::int64_t>(*axes), is_open);
  }

  REQUANT_LAZY function_limits limits_of(const node& table) const {
    return {function_of_body(table.bodies.at(0), calibrated_.operators()), seen(table.inputs[0])};
  }

 private:
  bool is_real(value_id id) const { return id != no_value && is_floating(part_.values[id].type); }

  /// Where not even the rank is proved, the axes that differ between two sizes of the inputs count as symbolic.
  REQUANT_LAZY value with_shape(value subject) const {
    if (subject.extents || &part_ != &calibrated_.fused()) return subject;
    if (!shorter_) {
      shorter_.emplace(part_, calibrated_.example(), 1, calibrated_.operators());
      longer_.emplace(part_, calibrated_.example(), 2, calibrated_.operators());
    }
    const value* shorter = shorter_->find(subject);
    const value* longer = longer_->find(subject);
    if (shorter == nullptr || longer == nullptr || shorter->extents->size() != longer->extents->size()) return subject;
    std::ranges::transform(*shorter->extents, *longer->extents, std::back_inserter(subject.extents.emplace()),
                           [](std::int64_t a, std::int64_t b) { return a == b ? a : dynamic_extent; });
    return subject;
  }

  REQUANT_LAZY real_range seen(value_id id) const {
    const auto found = calibrated_.statistics().find(part_.values[id].name);
    return found == calibrated_.statistics().end() ? real_range{} : found->second.extrema();
  }

  REQUANT_LAZY bool holds_flags(value_id id) const {
    return seen(id) == real_range{0, 1} || seen(id) == real_range{1, 1};
  }

  /// The differences that a reduction turns into an output, as an anomaly's score. Such a model is calibrated where
  /// they nearly cancel, and is used to find where they do not.
  REQUANT_LAZY std::vector<bool> terms_of_distances() const {
    const std::vector<bool> is_after = after_last_products(part_, calibrated_.operators());
    std::vector<bool> is_reduced(part_.values.size());
    for (const node& current : std::views::reverse(part_.nodes)) {
      if (!current.has_input(0) || !current.has_output(0) || !is_after[current.outputs[0]]) continue;
      const bool passes_on = current.is<ops::table>() || calibrated_.operators().has(current, trait::rearranges);
      if (is_reduction(current) || (passes_on && is_reduced[current.outputs[0]])) is_reduced[current.inputs[0]] = true;
    }
    return is_reduced;
  }

  /// Whether a value that follows from shapes alone is larger for longer inputs.
  REQUANT_LAZY bool follows_lengths(value_id id) {
    if (&part_ != &calibrated_.fused() || !has_symbolic_inputs(part_)) return false;
    graph probe = part_;
    probe.outputs = {id};
    sort_nodes(probe);
    const auto peak_at = [&](std::int64_t factor) {
      const sized_copy sized(probe, calibrated_.example(), factor, calibrated_.operators());
      const value* folded = sized.find(part_.values[id]);
      return folded != nullptr && folded->constant ? summarise(to_vector<float>(*folded->constant)).peak() : 0;
    };
    return peak_at(2) > peak_at(1);
  }

  /// For a real value that is made from no other.
  REQUANT_LAZY growth of_source(const node& source, value_id result) {
    if (is_planned_[result]) return {.degree = follows_lengths(result) ? 1.0 : 0.0};
    if (!source.is<ops::cast>()) return {};
    const dtype from = part_.values[source.inputs[0]].type;
    if (from == dtype::boolean || holds_flags(result)) return {.is_masked = true};
    return {.degree = size_of(from) > 2 ? 1.0 : 0.0};
  }

  REQUANT_LAZY growth of_reduction(const node& source, const growth& x) const {
    if (source.is<ops::reduce_max, ops::reduce_min, ops::reduce_prod>()) return {x.degree};
    const bool is_open = has_open_length(source) && !source.is<ops::reduce_mean>() && !x.sums_to_one;
    const double terms = is_open || (x.is_masked && !x.sums_to_one) ? 1 : 0;
    if (source.is<ops::reduce_l2>()) return {x.degree + terms / 2};
    return {(source.is<ops::reduce_sum_square>() ? 2 : 1) * x.degree + terms};
  }

  REQUANT_LAZY static double degree_after(const function_limits& function, double degree) {
    const double exponent = function.exponent();
    return exponent == 0 && function.creeps_on() ? logarithmic : degree * exponent;
  }

  REQUANT_LAZY growth growth_of(const node& source, value_id result) {
    const registry& operators = calibrated_.operators();
    if (std::ranges::none_of(source.inputs, [&](value_id id) { return is_real(id); }) || source.is<ops::range>())
      return of_source(source, result);
    const auto of_input = [&](std::size_t index) {
      return source.has_input(index) ? found_[source.inputs[index]] : growth{};
    };
    const growth a = of_input(0);
    const growth b = of_input(1);

    if (source.is<ops::softmax>()) return {.sums_to_one = true};
    if (source.is<ops::log_softmax, ops::group_normalization>() || operators.has(source, trait::normalises)) return {};
    if (source.is<ops::table>()) {
      if (a.degree != 0) return {degree_after(limits_of(source), a.degree)};
      return {.is_masked = a.is_masked && holds_flags(result)};
    }
    if (is_reduction(source)) return of_reduction(source, a);
    if (source.is<ops::cum_sum>()) return {a.degree + 1};
    if (source.is<ops::mul>()) return {a.degree + b.degree, a.is_masked || b.is_masked, a.sums_to_one || b.sums_to_one};
    if (source.is<ops::div>()) return {a.degree - b.degree, a.is_masked};
    if (source.is<ops::mod>()) return {b.degree};
    if (source.is<ops::matmul>()) {
      const bool sums_many = (has_open_length(source) || a.is_masked) && !a.sums_to_one && !b.sums_to_one;
      return {a.degree + b.degree + (sums_many ? 1 : 0)};
    }
    if (source.is<ops::sub>() && is_distance_[result] && !is_planned_[source.inputs[0]] &&
        !is_planned_[source.inputs[1]])
      return {1};
    if (taps_of(source, part_, operators) > 0)
      return {source.is<ops::linear>() && taps_of(source, part_, operators) <= few_terms ? a.degree : 0};
    if (!source.bodies.empty()) return {};

    growth joined;
    for (const value_id id : source.inputs) {
      if (!is_real(id)) continue;
      if (std::abs(found_[id].degree) > std::abs(joined.degree)) joined.degree = found_[id].degree;
      if (!operators.has(source, trait::moves_data) && !source.is<ops::where>()) continue;
      joined.is_masked = joined.is_masked || found_[id].is_masked;
      joined.sums_to_one = joined.sums_to_one || found_[id].sums_to_one;
    }
    if (source.is<ops::where>() && !is_planned_[source.inputs[0]]) {
      const auto is_zero = [&](value_id id) {
        const shared_tensor& fill = part_.values[id].constant;
        return fill && summarise(to_vector<float>(*fill)).peak() == 0;
      };
      joined.is_masked = joined.is_masked || is_zero(source.inputs[1]) || is_zero(source.inputs[2]);
    }
    return joined;
  }

  /// A layer of so few terms is a product with frequencies. Any other has learnt the range that it reads.
  static constexpr double few_terms = 4;

  /// The degree that stands for a logarithm's growth, which is slower than any power's but has no bound.
  static constexpr double logarithmic = 1.0 / 64;

  const graph& part_;
  const calibration& calibrated_;
  std::vector<bool> is_planned_;
  std::vector<bool> is_distance_;
  std::vector<growth> found_;
  mutable std::optional<sized_copy> shorter_;
  mutable std::optional<sized_copy> longer_;
};

}  // namespace requant::detail
