// requant stream
#include <requant/passes/streaming.hpp>

#include "commands.hpp"
#include "models.hpp"

void cli::stream(const arguments& given) {
  check_output(given.output);
  const requant::graph clips = load(given.model);
  const auto convert = [&] { return requant::streaming_form(clips, given.time_axis); };
  save(requant::detail::within(given.model.path.string(), convert), given.output);
}
