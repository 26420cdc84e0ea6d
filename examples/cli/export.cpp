// requant export
#include <requant/analysis/annotate.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/boundary.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "interface.hpp"
#include "models.hpp"
#include "words.hpp"

void cli::export_model(const arguments& given) {
  requant::check_model_writable(given.output);
  const std::string extension = extension_of(given.output);
  if (!given.cpu.empty() && extension != ".hpp" && extension != ".h")
    throw usage_error("--cpu is for generated code only");
  requant::graph model = load(given.model);
  if (!given.data.paths.empty()) {
    fix_input_shapes(model, sample_set(given.data, model).sample(0));
    requant::annotate(model);  // so that the outputs' shapes are fixed too
  }
  if (given.raw) requant::strip_conversions(model);
  if (given.cpu.empty()) {
    save(model, given.output);
    return print_interface(model, given.output);
  }
  const requant::cpu_family cpu = requant::cpu_family_called(given.cpu);
  extension == ".h" ? requant::write_c(model, given.output, cpu) : requant::write_cpp(model, given.output, cpu);
}
