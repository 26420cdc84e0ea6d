// requant finetune
#include <requant/io/numpy.hpp>
#include <requant/pipeline/finetune.hpp>

#include "commands.hpp"
#include "refinements.hpp"

namespace cli {

void finetune(const arguments& given) {
  requant::finetune_options training;
  training.epochs = given.finetune.epochs.value_or(training.epochs);
  training.batch_size = given.finetune.batch_size.value_or(training.batch_size);
  training.learning_rate = given.finetune.learning_rate.value_or(training.learning_rate);
  requant::tensor labels;
  if (!given.finetune.labels.empty()) training.labels = &labels;
  const requant::refinement last = as_usage("--learning-rate", [&] { return requant::detail::finetuning(training); });
  if (training.labels != nullptr) labels = requant::load_array(given.finetune.labels, "labels");
  quantize_ending_with(given, {last});
}

}  // namespace cli
