// requant stream
#include <requant/model_files.hpp>
#include <requant/passes/streaming.hpp>

#include "commands.hpp"
#include "interface.hpp"
#include "models.hpp"
#include "words.hpp"

void cli::stream(const arguments& given) {
  requant::check_model_writable(given.output);
  const requant::graph clips = load(given.model);
  const auto convert = [&] { return requant::streaming_form(clips, given.time_axis); };
  const requant::graph frames = within(given.model.path.string(), convert);
  save(frames, given.output);
  print_interface(frames, given.output);
}
