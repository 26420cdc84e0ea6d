// requant quantize and requant finetune
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <optional>

#include "commands.hpp"
#include "findings.hpp"
#include "interface.hpp"
#include "models.hpp"
#include "progress.hpp"
#include "quantizing.hpp"
#include "report.hpp"
#include "target.hpp"
#include "warning.hpp"
#include "words.hpp"

namespace cli {
namespace {

void quantize_and_save(const arguments& given, const std::optional<requant::finetune_options>& training) {
  quantized_model made = quantize_as_asked(given, training, progress_bar().shower());
  const std::size_t size_before = stored_size(given.model.path);
  save_for(made.target, made.result.model, given.output);

  const std::string extension = extension_of(given.output);
  const char* const form = extension == ".hpp" || extension == ".h" ? " of source text" : "";
  print_interface(made.result.model, given.output);
  std::cout << describe_notes(made.result) << "wrote        " << given.output.string() << '\n'
            << "size         " << describe_bytes(stored_size(given.output)) << form << ", from "
            << describe_bytes(size_before) << '\n'
            << describe_accuracy(made.result);
  std::ranges::for_each(made.result.warnings, warn);
  write_reports(given, made);
  for (const std::filesystem::path& file : given.report.files) {
    std::cout << "report       " << file.string() << '\n';
  }
}

}  // namespace

void quantize(const arguments& given) { quantize_and_save(given, std::nullopt); }

void finetune(const arguments& given) { quantize_and_save(given, training_of(given)); }

}  // namespace cli
