// Turning the numbers of each method into its settings.
#pragma once

#include <cstddef>
#include <string_view>

#include <requant/quantize/refine/learned/fine_tuning.hpp>
#include <requant/quantize/refine/learned/methods.hpp>
#include <requant/quantize/refine/learned/reconstruction.hpp>

namespace requant::detail::train {

REQUANT_LAZY reconstruction_method scheduled(std::string_view name, std::span<const double> numbers) {
  return {.name = name,
          .samples = static_cast<std::size_t>(numbers[0]),
          .epochs = static_cast<std::size_t>(numbers[1]),
          .batch_size = static_cast<std::size_t>(numbers[2])};
}

REQUANT_LAZY reconstruction_method softly_rounding(std::string_view name, std::span<const double> numbers) {
  constexpr float penalty_unit = 2000;  // the customary 0.01 then weighs 20 times a block's first error
  const auto at = [&](std::size_t index) { return static_cast<float>(numbers[index]); };
  reconstruction_method method = scheduled(name, numbers);
  method.rules = {.weight_rate = at(3), .soft = rounding_penalty{penalty_unit * at(4), at(5), at(6), at(7)}};
  return method;
}

REQUANT_API void adaround(refinement_job& job, std::span<const double> numbers) {
  reconstruction(job, softly_rounding("adaround", numbers)).run();
}

REQUANT_API void adaquant(refinement_job& job, std::span<const double> numbers) {
  const auto at = [&](std::size_t index) { return static_cast<float>(numbers[index]); };
  reconstruction_method method = scheduled("adaquant", numbers);
  method.rules = {at(3), at(4), at(5), at(6)};
  reconstruction(job, method).run();
}

REQUANT_LAZY reconstruction_method by_blocks(std::string_view name, std::span<const double> numbers) {
  reconstruction_method method = softly_rounding(name, numbers);
  method.spans_blocks = true;
  method.rules.bias_rate = 0.003F;
  method.rules.weight_step_rate = 0.002F;
  method.rules.activation_step_rate = 0.03F;
  return method;
}

REQUANT_API void brecq(refinement_job& job, std::span<const double> numbers) {
  reconstruction(job, by_blocks("brecq", numbers)).run();
}

REQUANT_API void qdrop(refinement_job& job, std::span<const double> numbers) {
  reconstruction_method method = by_blocks("qdrop", numbers);
  method.drops_rounding = true;
  reconstruction(job, method).run();
}

REQUANT_API void finetune(refinement_job& job, std::span<const double> numbers) {
  const finetune_options options{.labels = job.labels,
                                 .epochs = static_cast<std::size_t>(numbers[0]),
                                 .batch_size = static_cast<std::size_t>(numbers[1]),
                                 .learning_rate = numbers[2]};
  fine_tuning(job, options).run();
}

}  // namespace requant::detail::train
