// requant export
#include "commands.hpp"
#include "models.hpp"

void cli::export_model(const arguments& given) {
  check_output(given.output);
  save(load(given.model), given.output);
}
