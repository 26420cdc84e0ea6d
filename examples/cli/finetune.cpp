// requant finetune
#include <requant/quantize/finetune.hpp>

#include "commands.hpp"
#include "refinements.hpp"

namespace cli {

void finetune(const arguments& given) {
  requant::finetune_options training;
  training.epochs = given.finetune.epochs.value_or(training.epochs);
  training.batch_size = given.finetune.batch_size.value_or(training.batch_size);
  training.learning_rate = given.finetune.learning_rate.value_or(training.learning_rate);
  as_usage("--learning-rate", [&] { return requant::finetuning(training); });
  quantize_and_train(given, training);
}

}  // namespace cli
