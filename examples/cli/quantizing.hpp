// From the arguments of quantize and finetune to a quantized model. Nothing here prints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/quantize/finetune_options.hpp>

#include "commands.hpp"

namespace cli {

struct quantized_model {
  requant::quantize_result result{};
  std::string target{};                                                              ///< empty if there is none
  requant::sample_list report_samples{std::vector<std::vector<requant::tensor>>{}};  ///< kept if a report may be made
};

/// The options of finetune beyond those of quantize.
requant::finetune_options training_of(const arguments& given);

/// Writes no file, but refuses one that could not be written before it starts. Any `training` comes after the
/// refinements of --refine, on the samples' labels if they have any.
quantized_model quantize_as_asked(const arguments& given, std::optional<requant::finetune_options> training,
                                  const progress_function& progress);

}  // namespace cli
