// The command's jobs as functions, for the C interface and the Python package. They print nothing, and change no
// setting of the process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include <requant/graph/graph.hpp>

#include "commands.hpp"
#include "quantizing.hpp"

namespace cli {

/// A model in memory, with what saving it has to know.
struct held_model {
  std::shared_ptr<const requant::graph> graph;
  std::filesystem::path source{};  ///< the file that it was made from, if any
  std::string target{};

  /// Makes it the model of a job.
  void give_to(model_arguments& arguments) const;

  /// Refuses to replace `source`.
  void save(const std::filesystem::path& path) const;

  /// What `requant stream` makes of it.
  held_model streaming_form(std::int64_t time_axis) const;
};

held_model call_load(const arguments& given);

/// What quantize and finetune give.
struct held_result {
  held_model model;
  quantized_model made;
  machine_arguments machine;
  std::string title;

  /// What the command prints, but for the lines about files.
  std::string summary() const;

  void save_report(const std::filesystem::path& path);
};

/// Also writes the files that `given` names. `job` is `quantize` or `finetune`.
held_result call_quantize(call job, arguments given, const progress_function& progress);

void call_calibrate(const arguments& given, const progress_function& progress);

}  // namespace cli
