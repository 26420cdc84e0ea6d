// The one gradient of all operators that only copy elements.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

#include <requant/train/variable.hpp>

namespace requant::detail::train {

/// An element's gradient goes back to where it was copied from. Rather than restate each operator's indexing, this
/// finds out by running the node on inputs whose elements are their own serial numbers.
class movement_backward {
 public:
  REQUANT_LAZY explicit movement_backward(const bound_node& bound) : forward_(bound.forward) {
    for (variable* input : bound.inputs) {
      if (input == nullptr) continue;
      if (input->has_gradient() && std::ranges::count(inputs_, input) == 0) inputs_.push_back(input);
      follows_data_ = follows_data_ || !(input->is_real() || input->is_constant);
    }
    std::ranges::copy_if(bound.outputs, std::back_inserter(outputs_),
                         [](const variable* output) { return output != nullptr && output->has_gradient(); });
  }

  REQUANT_LAZY void operator()() {
    if (sources_.empty() || follows_data_) trace();
    auto source = sources_.begin();
    for (const variable* output : outputs_) {
      for (const float gradient : output->gradient) {
        if (float* sum = *source++) *sum += gradient;
      }
    }
  }

 private:
  /// Neighbouring floats from 1 up, since whole numbers would run out at 2^24.
  static constexpr auto first_serial = std::bit_cast<std::uint32_t>(1.0F);

  REQUANT_LAZY std::vector<float> run() const {
    forward_();
    std::vector<float> all;
    for (const variable* output : outputs_) {
      std::ranges::copy(output->numbers(), std::back_inserter(all));
    }
    return all;
  }

  REQUANT_LAZY void trace() {
    std::vector<tensor> saved;
    for (const variable* input : inputs_) {
      saved.push_back(*input->contents);
      std::ranges::fill(input->numbers(), 0.0F);
    }
    const std::vector<float> blank = run();

    std::vector<float*> by_serial;
    for (variable* input : inputs_) {
      const std::span<float> numbers = input->numbers();
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        numbers[i] = std::bit_cast<float>(first_serial + static_cast<std::uint32_t>(by_serial.size()));
        by_serial.push_back(&input->gradient[i]);
      }
    }
    const std::vector<float> numbered = run();

    sources_.assign(numbered.size(), nullptr);
    for (std::size_t i = 0; i < numbered.size(); ++i) {
      const bool is_copied = blank[i] == 0 && numbered[i] != 0;  // and not padding, or part of a constant
      if (is_copied) sources_[i] = by_serial.at(std::bit_cast<std::uint32_t>(numbered[i]) - first_serial);
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      std::ranges::copy(saved[i].bytes(), inputs_[i]->contents->bytes().begin());
    }
    forward_();
  }

  action forward_;
  std::vector<variable*> inputs_;
  std::vector<variable*> outputs_;
  bool follows_data_ = false;    ///< whether its indices, or its condition, differ from run to run
  std::vector<float*> sources_;  ///< for each element of the outputs, the gradient that it adds to, or null
};

REQUANT_LAZY action movement_gradient(const bound_node& bound) { return movement_backward(bound); }

}  // namespace requant::detail::train
