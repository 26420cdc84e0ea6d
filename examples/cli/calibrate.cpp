// requant calibrate
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include <requant/files/output_file.hpp>
#include <requant/quantize/calibrate/shards.hpp>

#include "calibration_samples.hpp"
#include "commands.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "progress.hpp"
#include "words.hpp"

namespace cli {
namespace {

std::size_t count_in(std::string_view words) {
  const std::int64_t number = integer_in(words).value_or(-1);
  require(number >= 0, "'", words, "' is not a whole number");
  return static_cast<std::size_t>(number);
}

requant::calibrate_options shard_called(std::string_view typed) {
  const std::vector<std::string> parts = split(typed, '/');
  require(parts.size() == 2, "expected I/N, such as 2/8, but found '", typed, "'");
  requant::calibrate_options options{.shard = count_in(parts[0]), .shards = count_in(parts[1])};
  requant::check_shard(options);
  return options;
}

requant::calibration_statistics gather(const arguments& given, requant::calibrate_options options) {
  const requant::graph model = load(given.model);
  calibration_samples samples(given, given.data, model, options.running);
  requant::check_writable(given.output);
  progress_bar bar;
  options.progress = [&](std::string_view stage, std::size_t done, std::size_t total) { bar.show(stage, done, total); };
  return within(given.model.path.string(), [&] { return requant::calibrate(model, samples.source(), options); });
}

}  // namespace

void calibrate(const arguments& given) {
  requant::calibrate_options options = as_usage("--shard", [&] { return shard_called(given.calibration.shard); });
  options.kept_samples = given.calibration.kept_samples;
  options.keeps_extremes = given.calibration.keeps_extremes;

  const machine cpu(given.machine);
  options.running = cpu.options();
  const requant::calibration_statistics gathered = gather(given, options);
  requant::save_statistics(gathered, given.output);
  std::cout << "wrote    " << given.output.string() << '\n'
            << "size     " << describe_bytes(std::filesystem::file_size(given.output)) << '\n'
            << "samples  " << gathered.samples() << " of " << gathered.data_size() << '\n'
            << "kept     " << gathered.kept_samples() << " of them\n";
}

}  // namespace cli
