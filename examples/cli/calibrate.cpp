// requant calibrate
#include "calibrate.hpp"

#include <cstddef>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include <requant/files/output_file.hpp>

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

}  // namespace

requant::calibration_statistics calibrate_as_asked(const arguments& given, const progress_function& progress) {
  requant::calibrate_options options = as_usage("--shard", [&] { return shard_called(given.calibration.shard); });
  if (!given.data.has_samples()) throw usage_error("--calib is required");
  options.kept_samples = given.calibration.kept_samples;
  options.keeps_extremes = given.calibration.keeps_extremes;
  options.progress = progress;

  const machine cpu(given.machine);
  options.running = cpu.options();
  const requant::graph model = load(given.model);
  calibration_samples samples(given, given.data, model, options.running);
  requant::check_writable(given.output);
  requant::calibration_statistics gathered =
      within(given.model.name(), [&] { return requant::calibrate(model, samples.source(), options); });
  requant::save_statistics(gathered, given.output);
  return gathered;
}

void calibrate(const arguments& given) {
  const requant::calibration_statistics gathered = calibrate_as_asked(given, progress_bar().shower());
  std::cout << "wrote    " << given.output.string() << '\n'
            << "size     " << describe_bytes(std::filesystem::file_size(given.output)) << '\n'
            << "samples  " << gathered.samples() << " of " << gathered.data_size() << '\n'
            << "kept     " << gathered.kept_samples() << " of them\n";
}

}  // namespace cli
