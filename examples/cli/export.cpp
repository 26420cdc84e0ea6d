// requant export
#include <requant/passes/boundary.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "models.hpp"

void cli::export_model(const arguments& given) {
  check_output(given.output);
  requant::graph model = load(given.model);
  if (!given.data.paths.empty()) fix_input_shapes(model, sample_set(given.data, model).sample(0));
  if (given.raw) requant::strip_conversions(model);
  save(model, given.output);
}
