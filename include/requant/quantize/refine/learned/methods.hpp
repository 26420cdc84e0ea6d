// The refinements that learn, as rows for the table of refinements.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <requant/quantize/refine/learned/reconstruction.hpp>
#include <requant/quantize/refine/method.hpp>

namespace requant::detail::train {

/// Every method starts with these three, as Compass's do.
inline std::vector<method_parameter> schedule_and(const std::vector<method_parameter>& rest) {
  std::vector<method_parameter> all{whole_parameter("samples", 1024, 1), whole_parameter("epochs", 0, 0),
                                    whole_parameter("batch_size", 8, 1)};
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

inline reconstruction_method scheduled(std::string_view name, std::span<const double> numbers) {
  return {.name = name,
          .samples = static_cast<std::size_t>(numbers[0]),
          .epochs = static_cast<std::size_t>(numbers[1]),
          .batch_size = static_cast<std::size_t>(numbers[2])};
}

inline std::vector<method_parameter> soft_rounding_parameters() {
  return schedule_and({{"rate", 0.3, 0, 10},
                       {"penalty", 0.01, 0, 1000},
                       {"first_beta", 20, 1, 1000},
                       {"last_beta", 2, 1, 1000},
                       {"warm_up", 0.2, 0, 1}});
}

inline reconstruction_method softly_rounding(std::string_view name, std::span<const double> numbers) {
  constexpr float penalty_unit = 2000;  // the customary 0.01 then weighs 20 times a block's first error
  const auto at = [&](std::size_t index) { return static_cast<float>(numbers[index]); };
  reconstruction_method method = scheduled(name, numbers);
  method.rules = {.weight_rate = at(3), .soft = rounding_penalty{penalty_unit * at(4), at(5), at(6), at(7)}};
  return method;
}

inline void adaround(refinement_job& job, std::span<const double> numbers) {
  reconstruction(job, softly_rounding("adaround", numbers)).run();
}

inline std::vector<method_parameter> adaquant_parameters() {
  return schedule_and({{"weight_rate", 0.002, 0, 1},
                       {"bias_rate", 0.003, 0, 1},
                       {"weight_step_rate", 0.001, 0, 1},
                       {"activation_step_rate", 0.03, 0, 1}});
}

inline void adaquant(refinement_job& job, std::span<const double> numbers) {
  const auto at = [&](std::size_t index) { return static_cast<float>(numbers[index]); };
  reconstruction_method method = scheduled("adaquant", numbers);
  method.rules = {at(3), at(4), at(5), at(6)};
  reconstruction(job, method).run();
}

inline reconstruction_method by_blocks(std::string_view name, std::span<const double> numbers) {
  reconstruction_method method = softly_rounding(name, numbers);
  method.spans_blocks = true;
  method.rules.bias_rate = 0.003F;
  method.rules.weight_step_rate = 0.002F;
  method.rules.activation_step_rate = 0.03F;
  return method;
}

inline void brecq(refinement_job& job, std::span<const double> numbers) {
  reconstruction(job, by_blocks("brecq", numbers)).run();
}

inline void qdrop(refinement_job& job, std::span<const double> numbers) {
  reconstruction_method method = by_blocks("qdrop", numbers);
  method.drops_rounding = true;
  reconstruction(job, method).run();
}

}  // namespace requant::detail::train
