// Normalisations and LogSoftmax in the NPU's elementwise operators, means and tables.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <requant/targets/litert/word_builder.hpp>

namespace requant::detail::ethos_u {

using litert::reaching;
using litert::word_builder;

/// One row may be a thousand times smaller than another, and 16 bits cannot hold the squares of both. So each row is
/// first divided by about its peak. The result does not depend on that factor, which may therefore be rough.
REQUANT_LAZY class normaliser {
 public:
  /// The statistics are taken along `axes`.
  normaliser(const word_builder<>& make, shape axes) : make_(make), axes_(std::move(axes)) {}

  /// It takes twice the reach, since an element and the mean may lie at opposite ends.
  value_id centred(value_id x) const {
    return make_.compute(ops::sub::name, {x, reduced(ops::reduce_mean::name, x)}, reaching(2 * make_.reach(x)));
  }

  /// x / sqrt(mean(x^2) + epsilon), in words that have `reach`.
  value_id over_deviation(value_id x, double epsilon, double reach) const {
    constexpr double room = 1.125;  // for the error of the table behind `factor`
    const double floor = std::max(std::sqrt(epsilon), make_.reach(x) / INT16_MAX / 4);
    const double most = make_.reach(x) + floor;
    const value_id peak = reduced(ops::reduce_max::name, make_.magnitude(x));
    const value_id root = inverse_root(make_.compute(ops::add::name, {peak, make_.number(floor)}, reaching(most)), 16);
    const value_id factor = product(root, root);

    const value_id scaled = make_.times(x, factor, room);
    const value_id scaled_floor = make_.times(factor, make_.number(floor), room);
    const value_id variance = make_.keep(ops::add::name, {reduced(ops::reduce_mean::name, product(scaled, scaled)),
                                                          product(scaled_floor, scaled_floor)});

    // The table is a few percent off for a small variance, so a second one takes what the first has left.
    const value_id rough = inverse_root(variance, 16);
    const value_id left = make_.times(make_.times(variance, rough, room * room), rough, room);
    return make_.times(scaled, product(rough, inverse_root(left, 4)), reach);
  }

 private:
  value_id reduced(std::string_view op, value_id x) const {
    for (const std::int64_t axis : axes_) {
      x = make_.reduce(op, x, axis);
    }
    return x;
  }

  value_id product(value_id a, value_id b) const { return make_.times(a, b, make_.reach(a) * make_.reach(b)); }

  /// It saturates at `span` times its least result. RSQRT interpolates between 256 points, so 16 is all that it holds.
  value_id inverse_root(value_id x, double span) const {
    return make_.function(tflite::builtin::rsqrt, {ops::sqrt::name, ops::reciprocal::name}, x,
                          reaching(span / std::sqrt(make_.reach(x))));
  }

  const word_builder<>& make_;
  shape axes_;
};

/// How far a normalised number can lie from 0, in a row of `count`, and without its result saturating.
REQUANT_LAZY double normalised_reach(std::size_t count, const tensor& gains, double result_reach) {
  double least_gain = HUGE_VAL;
  for (const double gain : to_vector<double>(gains)) {
    least_gain = std::min(least_gain, std::abs(gain));
  }
  return std::min(std::sqrt(static_cast<double>(count)), result_reach / least_gain);
}

REQUANT_LAZY bool spell_out_normalisation(node& root, graph_editor& edit) {
  if (!root.is<ops::group_normalization, ops::layer_normalization, ops::rms_normalization>()) return false;
  const auto is_computed = [&](std::size_t index) {
    return root.has_input(index) && !edit.constant(root.inputs[index]);
  };
  if (!litert::maps_fixed_codes(root, edit) || is_computed(1) || is_computed(2) || root.has_output(1) ||
      root.has_output(2))
    return false;

  const shape extents = extents_of(edit[root.inputs[0]]);
  const auto size = static_cast<std::int64_t>(element_count(extents));
  shape rows;
  shape axes;
  if (root.is<ops::group_normalization>()) {
    const std::int64_t groups = root.as<ops::group_normalization>().num_groups;
    rows = {extents.front(), size / extents.front() / extents.back(), groups, extents.back() / groups};
    axes = rows.back() == 1 ? shape{1} : shape{1, 3};
  } else {
    axes = {static_cast<std::int64_t>(resolve_axis(root.as<normalised_rows>().axis, extents.size()))};
    rows.assign(extents.begin(), extents.begin() + axes.front());
    rows.push_back(size / static_cast<std::int64_t>(element_count(rows)));
  }
  const auto count = static_cast<std::size_t>(rows[axes.front()] * (axes.size() == 2 ? rows.back() : 1));

  const word_builder<> make(root, edit);
  const normaliser<> normalise(make, axes);
  const value_id gain = root.has_input(1) ? make.parameter(1) : make.number(1);
  const double scaled_reach = make.reach(root.outputs[0]) + (root.has_input(2) ? make.reach(root.inputs[2]) : 0);
  const double reach = normalised_reach(count, dequantize_tensor(*edit.constant(gain), make.codes(gain)), scaled_reach);

  value_id x = make.reshape(make.widened(root.inputs[0]), rows);
  if (!root.is<ops::rms_normalization>()) x = normalise.centred(x);
  x = make.reshape(normalise.over_deviation(x, root.as<normalised_rows>().epsilon, reach), extents);
  if (root.has_input(2)) {
    x = make.compute(ops::add::name, {make.times(x, gain, scaled_reach), make.parameter(2)}, make.result_words());
  } else {
    x = make.compute(ops::mul::name, {x, gain}, make.result_words());
  }
  make.finish(x);
  return true;
}

/// With d = x - max(x), the result is d + ln(p), where p is the largest probability of the row.
REQUANT_LAZY bool spell_out_log_softmax(node& root, graph_editor& edit) {
  if (!root.is<ops::log_softmax>() || !litert::maps_fixed_codes(root, edit)) return false;
  const word_builder<> make(root, edit);
  const shape extents = extents_of(edit[root.inputs[0]]);
  const auto axis = static_cast<std::int64_t>(resolve_axis(root.as<along_one_axis>().axis, extents.size()));
  const value_id x = make.widened(root.inputs[0]);
  const value_id behind =
      make.compute(ops::sub::name, {x, make.reduce(ops::reduce_max::name, x, axis)}, reaching(2 * make.reach(x)));
  const value_id shares =
      make.compute(ops::softmax::name, {x}, tflite::writing::probability_codes(dtype::int16), {{"axis", axis}});
  const double least = std::log(static_cast<double>(extents[axis] + 1));
  const value_id logarithm =
      make.any_function(ops::log::name, make.reduce(ops::reduce_max::name, shares, axis), reaching(least));
  make.finish(make.compute(ops::add::name, {behind, logarithm}, reaching(make.reach(behind) + least)));
  return true;
}

}  // namespace requant::detail::ethos_u
