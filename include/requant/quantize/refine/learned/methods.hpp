// The refinements that learn, as rows for the table of refinements.
#pragma once

#include <span>
#include <vector>

#include <requant/quantize/finetune_options.hpp>
#include <requant/quantize/refine/method.hpp>

namespace requant::detail::train {

/// Every method starts with these three, as Compass's do.
REQUANT_LAZY std::vector<method_parameter> schedule_and(const std::vector<method_parameter>& rest) {
  std::vector<method_parameter> all{whole_parameter("samples", 1024, 1), whole_parameter("epochs", 0, 0),
                                    whole_parameter("batch_size", 8, 1)};
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

REQUANT_LAZY std::vector<method_parameter> soft_rounding_parameters() {
  return schedule_and({{"rate", 0.3, 0, 10},
                       {"penalty", 0.01, 0, 1000},
                       {"first_beta", 20, 1, 1000},
                       {"last_beta", 2, 1, 1000},
                       {"warm_up", 0.2, 0, 1}});
}

REQUANT_API void adaround(refinement_job& job, std::span<const double> numbers);

REQUANT_LAZY std::vector<method_parameter> adaquant_parameters() {
  return schedule_and({{"weight_rate", 0.002, 0, 1},
                       {"bias_rate", 0.003, 0, 1},
                       {"weight_step_rate", 0.001, 0, 1},
                       {"activation_step_rate", 0.03, 0, 1}});
}

REQUANT_API void adaquant(refinement_job& job, std::span<const double> numbers);
REQUANT_API void brecq(refinement_job& job, std::span<const double> numbers);
REQUANT_API void qdrop(refinement_job& job, std::span<const double> numbers);

REQUANT_LAZY std::vector<method_parameter> finetune_parameters() {
  const finetune_options usual;
  return {whole_parameter("epochs", static_cast<double>(usual.epochs), 1),
          whole_parameter("batch_size", static_cast<double>(usual.batch_size), 1),
          {"learning_rate", usual.learning_rate, 0, highest_learning_rate}};
}

REQUANT_API void finetune(refinement_job& job, std::span<const double> numbers);

}  // namespace requant::detail::train

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/refine/learned/methods.ipp>
#endif
