// requant bench
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include <requant/data/tensor_files.hpp>
#include <requant/runtime/context.hpp>
#include <requant/runtime/session.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "json.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "words.hpp"

namespace cli {
namespace {

using requant::tensor;

/// Sorted times, in milliseconds.
struct timings {
  explicit timings(std::vector<double> seconds) : milliseconds(std::move(seconds)) {
    std::ranges::sort(milliseconds);
    std::ranges::transform(milliseconds, milliseconds.begin(), [](double time) { return time * 1e3; });
  }

  double percentile(std::size_t percent) const { return milliseconds[milliseconds.size() * percent / 100]; }

  std::vector<double> milliseconds;
};

/// Calls `action` for about `seconds`, and at least three times. Returns how long each call took.
template <class Action>
std::vector<double> repeat(double seconds, const Action& action) {
  using clock = std::chrono::steady_clock;
  constexpr std::size_t most_runs = 1'000'000;
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || (total < seconds && times.size() < most_runs); total += times.back()) {
    const auto start = clock::now();
    action();
    times.push_back(std::chrono::duration<double>(clock::now() - start).count());
  }
  return times;
}

std::vector<tensor> first_sample(const arguments& given, const requant::graph& model) {
  if (!given.data.paths.empty()) return sample_set(given.data, model).sample(0);
  return within(given.model.path.string() + ", without --input", [&] { return requant::load_inputs(model); });
}

json time_model(const requant::graph& model, const std::vector<tensor>& inputs, const requant::plan_options& options,
                double seconds) {
  std::vector<requant::shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &tensor::extents);
  const requant::plan planned(model, shapes, options);
  requant::context context(planned, options.threads);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::ranges::copy(inputs[i].bytes(), context.input(i).begin());
  }

  repeat(seconds / 5, [&] { context.run(); });  // warms the caches and the clock speed
  const timings times(repeat(seconds, [&] { context.run(); }));
  return {{"median_ms", times.percentile(50)},
          {"min_ms", times.percentile(0)},
          {"p90_ms", times.percentile(90)},
          {"runs", times.milliseconds.size()},
          {"isa", to_string(options.instruction_set)},
          {"threads", options.threads == nullptr ? 1 : options.threads->threads()},
          {"input_shapes", shapes},
          {"arena_bytes", planned.arena_bytes()}};
}

json time_layers(const requant::graph& model, const std::vector<tensor>& inputs, const requant::plan_options& options,
                 double seconds) {
  requant::session profiled(model, options);
  const std::vector<requant::layer_time> layers = profiled.profile(inputs);
  std::vector<std::vector<double>> times(layers.size());
  repeat(seconds, [&] {
    const std::vector<requant::layer_time> again = profiled.profile(inputs);
    require(again.size() == layers.size(), "the layers that run differ from one run to the next");
    for (std::size_t i = 0; i < layers.size(); ++i) {
      times[i].push_back(again[i].seconds);
    }
  });

  json lines = json::array();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    lines.push_back({{"name", layers[i].name},
                     {"op", layers[i].op},
                     {"kernel", layers[i].kernel},
                     {"median_ms", timings(std::move(times[i])).percentile(50)}});
  }
  return lines;
}

void print_layers(const json& layers) {
  double total = 0;
  for (const json& layer : layers) {
    total += layer["median_ms"].get<double>();
  }
  std::cout << "        ms   share  operator              kernel                name\n";
  for (const json& layer : layers) {
    const auto time = layer["median_ms"].get<double>();
    std::cout << std::right << std::setprecision(4) << std::setw(10) << time << std::setprecision(1) << std::setw(7)
              << 100 * time / total << "%  " << std::left << std::setw(21) << text_of(layer["op"]) << ' '
              << std::setw(21) << text_of(layer["kernel"]) << ' ' << text_of(layer["name"]) << '\n';
  }
  std::cout << '\n';
}

void print_text(const json& result) {
  std::cout << std::fixed;
  if (result.contains("layers")) print_layers(result["layers"]);
  std::cout << std::setprecision(3) << "median   " << result["median_ms"].get<double>() << " ms (fastest "
            << result["min_ms"].get<double>() << ", 90th percentile " << result["p90_ms"].get<double>() << ", "
            << result["runs"] << " runs)\n"
            << "inputs   " << result["input_shapes"] << '\n'
            << "machine  " << text_of(result["isa"]) << ", threads: " << result["threads"] << '\n'
            << "arena    " << describe_bytes(result["arena_bytes"].get<std::size_t>()) << '\n';
}

}  // namespace

void bench(const arguments& given) {
  const machine cpu(given.machine);
  const requant::graph model = load(given.model);
  const std::vector<tensor> inputs = first_sample(given, model);
  const json result = within(given.model.path.string(), [&] {
    json figures = time_model(model, inputs, cpu.options(), given.bench.seconds);
    if (given.bench.layers) figures["layers"] = time_layers(model, inputs, cpu.options(), given.bench.seconds);
    return figures;
  });
  (given.json ? print_json : print_text)(result);
}

}  // namespace cli
