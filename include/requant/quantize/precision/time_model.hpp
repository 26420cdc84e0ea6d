// An estimate of the time that an integer model takes on a CPU, in multiply-adds of bytes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include <requant/quantize/convert/converter.hpp>
#include <requant/quantize/precision/work.hpp>

namespace requant::detail {

/// How many bits an input can have beside these weights at 8 bits, while every sum surely fits 32 bits.
REQUANT_LAZY int bits_for_fast_sums(const tensor& weights) {
  const std::vector<float> numbers = to_vector<float>(weights);
  const std::size_t row = numbers.size() / static_cast<std::size_t>(weights.extents().front());
  float heaviest = 1;
  for (std::size_t first = 0; first < numbers.size(); first += row) {
    float sum = 0;
    float peak = 0;
    for (const float weight : std::span(numbers).subspan(first, row)) {
      sum += std::abs(weight);
      peak = std::max(peak, std::abs(weight));
    }
    if (peak > 0) heaviest = std::max(heaviest, 127 * sum / peak);
  }
  return 30 - std::ilogb(heaviest);
}

/// The same for a product of two activations, whose kernel looks at the numbers that it has. Rows are seldom a quarter
/// as heavy as they could be, and those of a softmax sum to one.
REQUANT_LAZY int bits_for_fast_products(double depth, bool reads_probabilities) {
  return reads_probabilities ? 32 : 24 - std::ilogb(std::max(depth, 1.0));
}

/// A node of the float graph, with what its time depends on.
struct timed_node {
  const node* source = nullptr;
  const graph* part = nullptr;
  node_work work{};
  bool is_layer = false;      ///< it has constant weights
  int fast_bits = 32;         ///< see `bits_for_fast_sums`
  double byte_advantage = 1;  ///< what bytes gain beyond the usual: 3x3 windows are multiplied by Winograd's method
  double elements_read = 0;   ///< of a product's input 0
  double overhead = 0;        ///< to call it and to fetch its weights

  const value& operand(value_id id) const { return part->values[id]; }
};

class time_model {
 public:
  /// It points into `calibrated.fused()`.
  REQUANT_LAZY explicit time_model(const calibration& calibrated) {
    for_each_part(calibrated.fused(), [&](const graph& part) {
      const std::vector<bool> is_planned = known_when_planned(part, calibrated.operators());
      std::vector<bool> are_probabilities(part.values.size());
      for (const node& current : part.nodes) {
        if (!current.has_output(0) || is_planned[current.outputs[0]]) continue;
        const auto is_marked = [&](value_id id) { return id != no_value && are_probabilities[id]; };
        const bool reads_probabilities = std::ranges::any_of(current.inputs, is_marked);
        are_probabilities[current.outputs[0]] =
            current.is<ops::softmax>() || (current.is<ops::where>() && reads_probabilities);
        timed_node& timed = nodes_.emplace_back(described(current, part, calibrated));
        if (current.is<ops::matmul>()) {
          timed.fast_bits = bits_for_fast_products(taps_of(current, part, calibrated.operators()), reads_probabilities);
        }
      }
    });
    for (const timed_node& each : nodes_) {
      plain_ += each.work.total() + each.overhead;
    }
  }

  std::span<const timed_node> nodes() const noexcept { return nodes_; }

  /// The time with 8 bits everywhere.
  double plain() const noexcept { return plain_; }

  /// What other times are weighed against. Below some microseconds, the time of a call hides that of its model.
  double unit() const noexcept { return std::max(plain_, 3e6); }

  REQUANT_LAZY double of(const recipe& choices, const conversion_log& log) const {
    double total = 0;
    for (const timed_node& each : nodes_) {
      total += of(each, choices, log) + each.overhead;
    }
    return total;
  }

  /// Output 0, and then the inputs that tell a node's time: of a join of very many, the first few.
  REQUANT_LAZY static std::vector<value_id> operands_of(const node& subject) {
    constexpr std::size_t most_inputs = 4;
    std::vector<value_id> ids{subject.outputs[0]};
    std::ranges::remove_copy(std::span(subject.inputs).first(std::min(subject.inputs.size(), most_inputs)),
                             std::back_inserter(ids), no_value);
    return ids;
  }

  /// `log` may be that of an earlier recipe.
  REQUANT_LAZY static double of(const timed_node& timed, const recipe& choices, const conversion_log& log) {
    if (choices.wide_nodes.contains(timed.source->name)) return when_wide(timed);
    if (choices.same_bits_nodes.contains(timed.source->name)) return when_float(timed);
    const auto bits_of = [&](value_id id) {
      const auto owner = log.owners.find(timed.operand(id).name);
      return owner == log.owners.end() ? 8 : std::max(choices.of_value(owner->second).bits, 8);
    };
    const node& source = *timed.source;
    const int written = bits_of(source.outputs[0]);
    int read = 8;
    const std::vector<value_id> operands = operands_of(source);
    std::ranges::for_each(std::span(operands).subspan(1), [&](value_id id) { read = std::max(read, bits_of(id)); });

    const auto [elements, products] = timed.work;
    if (products == 0) {
      // A sum or a product of bytes is part of the layer before it. Other nodes move twice the bytes.
      const double factor =
          source.is<ops::add, ops::sub>() || (source.is<ops::mul, ops::table>() && read > 8) ? 2.5 : 1.5;
      return elements * work_per_element * (std::max(read, written) > 8 ? factor : 1);
    }
    const int left = bits_of(source.inputs[0]);
    const int right = timed.is_layer ? std::max(choices.of_weights(source.name).bits, 8) : bits_of(source.inputs[1]);
    // Sums beyond 32 bits are added up in runs. If few products can fill one, numbers that use their whole range take
    // twice as long.
    const bool has_wide_sums = left + right - 8 > timed.fast_bits;
    const bool has_short_runs = has_wide_sums && left + right > 29;
    double multiplying = std::max(left, right) > 8 || !timed.is_layer ? 1.6 : 1;
    if (has_wide_sums) multiplying *= has_short_runs ? 2.1 : 1.15;
    const double rescaling = has_short_runs ? 3 : 1 + (has_wide_sums ? 0.7 : 0) + (written > 8 ? 0.2 : 0);
    const double moved = elements * rescaling + (left > 8 ? 0.3 * timed.elements_read : 0);
    return products * multiplying * (std::max(left, right) > 8 ? timed.byte_advantage : 1) + moved * work_per_element;
  }

  /// Sums, products and normalisations of wide numbers are vector loops. The rest go one at a time, and a function is a
  /// series.
  REQUANT_LAZY static double when_wide(const timed_node& timed) {
    constexpr double operation = 300;
    const node& source = *timed.source;
    double steps = source.is<ops::table, ops::softmax, ops::log_softmax>() ? 10 : 2;
    if (source.is<ops::add, ops::sub, ops::mul, ops::layer_normalization, ops::rms_normalization>()) steps = 0.7;
    return operation * (timed.work.elements * steps + timed.work.products);
  }

  REQUANT_LAZY static double when_float(const timed_node& timed) { return 30 * timed.work.total(); }

 private:
  REQUANT_LAZY static timed_node described(const node& source, const graph& part, const calibration& calibrated) {
    timed_node timed{&source, &part, node_work::of(source, part, calibrated)};
    const tensor* weights = timed.work.products > 0 ? part.values[source.inputs[1]].constant.get() : nullptr;
    timed.is_layer = weights != nullptr && weights->size() > 0 && !source.is<ops::matmul>();
    if (timed.work.products > 0) timed.elements_read = elements_in_run(part.values[source.inputs[0]], calibrated);
    constexpr double per_call = 5000;
    constexpr double per_weight = 4;
    if (timed.work.elements > 0)
      timed.overhead = per_call + (timed.is_layer ? per_weight * static_cast<double>(weights->size()) : 0);
    if (!timed.is_layer || !calibrated.operators().has(source, trait::weighted)) return timed;
    timed.fast_bits = bits_for_fast_sums(*weights);
    const shape& filter = weights->extents();
    if (filter.size() == 4 && filter[1] == 3 && filter[2] == 3 && filter[3] >= 8) timed.byte_advantage = 1.4;
    return timed;
  }

  std::vector<timed_node> nodes_;
  double plain_ = 1;
};

}  // namespace requant::detail
