// requant export
#include <requant/analysis/annotate.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/boundary.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "models.hpp"

void cli::export_model(const arguments& given) {
  requant::check_model_writable(given.output);
  requant::graph model = load(given.model);
  if (!given.data.paths.empty()) {
    fix_input_shapes(model, sample_set(given.data, model).sample(0));
    requant::annotate(model);  // so that the outputs' shapes are fixed too
  }
  if (given.raw) requant::strip_conversions(model);
  save(model, given.output);
}
