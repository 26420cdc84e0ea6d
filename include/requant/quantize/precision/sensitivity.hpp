// The places where an integer model rounds, and the work that its nodes take.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/kernels/table/conversion.hpp>
#include <requant/quantize/calibrate/calibration.hpp>

namespace requant::detail {

/// A place where an integer model rounds: a computed value with a range of its own, or a layer's weights.
struct rounding_site {
  std::string node;  ///< the node that computes the value or owns the weights
  std::string op;
  std::string value;  ///< empty for weights
  std::string role;   ///< the same for the like sites of repeated blocks
  quantization rounds_to;
  double cost = 0;           ///< what widening it adds to the model's work, as a share of that
  double own_noise = 0;      ///< the rounding error's energy over the signal's, at the site itself
  double output_noise = 0;   ///< the same at the model's outputs, if nothing else were rounded
  int widest_bits = 16;      ///< what it gets if it is widened
  std::string multiplies{};  ///< for weights, the value that they multiply
  std::size_t operand = 1;   ///< for weights, which of the node's inputs they are
  std::size_t elements = 0;  ///< for weights, how many they are

  bool is_weights() const noexcept { return value.empty(); }
};

/// Replaces each number with the nearest that `to` can stand for.
REQUANT_LAZY void round_through(std::span<float> numbers, const quantization& to) {
  // Signed storage holds any codes once they are shifted to start at its lowest.
  const auto shift = static_cast<std::int32_t>(qint<16>::codes.min - to.codes.min);
  const affine map{to.per_tensor().scale, to.per_tensor().zero_point + shift};
  std::vector<std::int16_t> codes(numbers.size());
  kernels_for<quantize_kernels>(isa::best).quantize(numbers.data(), map, {to.codes.min + shift, to.codes.max + shift},
                                                    target_of(std::span(codes)), codes.size());
  kernels_for<dequantize_kernels>(isa::best).dequantize(source_of<std::int16_t>(codes), map, numbers.data(),
                                                        codes.size());
}

/// The mean size of a computed value; 0 if calibration never saw it.
REQUANT_LAZY double elements_of(const value& subject, const model_statistics& statistics) {
  const auto found = statistics.find(subject.name);
  return found == statistics.end()
             ? 0
             : static_cast<double>(found->second.elements) / static_cast<double>(found->second.samples);
}

/// How many weights go into each element of a node's output.
REQUANT_LAZY double taps_of(const node& subject, const graph& model, const registry& operators) {
  const tensor* weights = subject.has_input(1) ? model.values[subject.inputs[1]].constant.get() : nullptr;
  if (weights == nullptr || weights->rank() < 2 || weights->size() == 0) return 0;
  if (only_moves_data(subject, operators)) return 0;
  if (operators.has(subject, trait::weighted) && operators.at(subject).terms != nullptr) {
    const shape input = model.values[subject.inputs[0]].extents.value_or(shape{});
    if (!input.empty() && input.back() > 0) return operators.terms(subject, std::array{input, weights->extents()});
  }
  return static_cast<double>(weights->size()) / static_cast<double>(weights->extents()[0]);
}

/// Roughly how many multiply-adds, or their equivalent in time, one run of a node takes.
REQUANT_LAZY double work_of(const node& subject, const calibration& calibrated) {
  constexpr double per_element = 16;
  if (!subject.has_output(0)) return 0;
  const graph& model = calibrated.fused();
  const double elements = elements_of(model.values[subject.outputs[0]], calibrated.statistics());
  return elements * (per_element + taps_of(subject, model, calibrated.operators()));
}

/// The same for one run of a whole model; at least 1.
REQUANT_LAZY double work_of(const calibration& calibrated) {
  double work = 1;
  for (const node& current : calibrated.fused().nodes) {
    work += work_of(current, calibrated);
  }
  return work;
}

}  // namespace requant::detail
