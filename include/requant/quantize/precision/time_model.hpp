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

/// A node of the float graph, with what its time depends on.
struct timed_node {
  const node* source = nullptr;
  const graph* part = nullptr;
  node_work work{};
  bool is_layer = false;     ///< it has constant weights
  int fast_bits = 32;        ///< see `bits_for_fast_sums`
  double elements_read = 0;  ///< of a product's input 0
  double overhead = 0;       ///< to call it and to fetch its weights

  const value& operand(value_id id) const { return part->values[id]; }
};

class time_model {
 public:
  /// It points into `calibrated.fused()`.
  REQUANT_LAZY explicit time_model(const calibration& calibrated) {
    for_each_part(calibrated.fused(), [&](const graph& part) {
      const std::vector<bool> is_planned = known_when_planned(part, calibrated.operators());
      for (const node& current : part.nodes) {
        if (current.has_output(0) && !is_planned[current.outputs[0]])
          nodes_.push_back(described(current, part, calibrated));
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
      const double factor = source.is<ops::add, ops::sub>() || (source.is<ops::mul>() && read > 8) ? 8 : 2;
      return elements * work_per_element * (std::max(read, written) > 8 ? factor : 1);
    }
    const int weights = timed.is_layer ? std::max(choices.of_weights(source.name).bits, 8) : 8;
    const bool has_slow_sums = read + weights - 8 > timed.fast_bits;
    const double rescaling = has_slow_sums ? 8 : 1 + (written > 8 ? 0.3 : 0);
    const double multiplying = has_slow_sums ? 4 : 2;
    const double moved = elements * rescaling + (read > 8 ? 0.7 * timed.elements_read : 0);
    return products * (std::max(read, weights) > 8 ? multiplying : 1) + moved * work_per_element;
  }

  /// Wide numbers go one at a time, and a function of one is a series.
  REQUANT_LAZY static double when_wide(const timed_node& timed) {
    constexpr double operation = 300;
    const node& source = *timed.source;
    const double steps = source.is<ops::table, ops::softmax, ops::log_softmax>() ? 10 : 2;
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

    return timed;
  }

  std::vector<timed_node> nodes_;
  double plain_ = 1;
};

}  // namespace requant::detail
