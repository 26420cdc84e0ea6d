// The grammars of settings: Compass's scopes and .cfg files, and those of the command's options.
#include <string>
#include <string_view>

#include <requant/compass/job/build_cfg.hpp>
#include <requant/compass/job/configuration.hpp>
#include <requant/evaluate/metrics.hpp>
#include <requant/quantize/calibrate/methods.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/refine/chain_text.hpp>
#include <requant/quantize/scheme_name.hpp>

#include "fuzz/inputs.hpp"

namespace requant::fuzz {

void scoping(input bytes) {
  namespace cfg = detail::cfg;
  static const metric_catalogue metrics = builtin_metrics();
  const std::string layer_name = "block_1/Conv.aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 42";
  cfg::layer subject;
  subject.name = layer_name;
  subject.type = "Convolution";
  subject.id = 3;
  const std::string_view words = as_text(bytes);
  try_each({
      [&] { cfg::scoped_value::read(words).of(subject); },
      [&] { cfg::scope(std::string(words)).contains(subject); },
      [&] { cfg::configuration(cfg::job_fields(cfg::cfg_reader::read(words))).of(subject, "weight_bits"); },
      [&] { layer_settings_called(words).layers(node{.name = layer_name, .op = "Conv"}); },
      [&] { detail::parse_scheme(std::string(words)); },
      [&] { calibrator_called(words); },
      [&] { detail::read_chain(words); },
      [&] { make_metric(words, metrics); },
  });
}

}  // namespace requant::fuzz
