// The subcommands and their arguments. This includes nothing of the library, so that grammar.cpp is seldom rebuilt.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace requant {
struct graph;
class metric;
class tensor;
}  // namespace requant

namespace cli {

class sample_supply;

using progress_function = std::function<void(std::string_view stage, std::size_t done, std::size_t total)>;

/// Arguments that make no sense whatever the files hold. The exit status is 2.
class usage_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Calls `interpret`, which reads the value of `option`, and turns its failure into a usage error.
template <class Interpret>
auto as_usage(const std::string& option, const Interpret& interpret) {
  try {
    return interpret();
  } catch (const std::runtime_error& mistake) {
    throw usage_error(option + ": " + mistake.what());
  }
}

/// The two sides of NAME=VALUE.
using assignment = std::pair<std::string, std::string>;

inline constexpr int most_threads = 1024;

struct machine_arguments {
  std::size_t threads = 1;
  std::string isa = "best";
  std::optional<int> memory_gib{};
};

struct model_arguments {
  std::filesystem::path path;
  std::vector<assignment> constants;
  std::string tflite_arithmetic = "litert";

  // A program may give either in place of a file.
  std::optional<std::span<const std::byte>> bytes{};
  std::shared_ptr<const requant::graph> loaded{};

  std::string name() const { return path.empty() ? "the model" : path.string(); }
};

/// How pictures become tensors. A size is one number or {height, width}.
struct image_arguments {
  std::vector<int> resize;
  std::vector<int> crop;
  std::vector<float> mean;
  std::vector<float> deviation;
  std::string channel_order;

  bool operator==(const image_arguments&) const = default;
};

struct data_arguments {
  std::vector<std::filesystem::path> paths;
  std::vector<assignment> carried;  ///< an output and an input
  image_arguments images;
  std::string order;             ///< "name", "number", or empty if the user has not chosen
  std::filesystem::path labels;  ///< of these samples, or of the budget's

  // What a program may give in place of those files.
  std::shared_ptr<sample_supply> supply;
  std::shared_ptr<const requant::tensor> label_array;

  bool has_samples() const noexcept { return !paths.empty() || supply; }
  bool has_labels() const noexcept { return !labels.empty() || label_array; }
};

/// Only one subcommand runs, so they share what they have in common.
struct arguments {
  machine_arguments machine;
  model_arguments model;
  data_arguments data;
  std::filesystem::path output;
  std::string cpu;
  bool raw = false;
  bool json = false;

  struct {
    std::string scheme;
    std::string arithmetic = "exact";
    std::string target;
    std::string bound;
    bool integer_only = false;
  } quantize;

  struct {
    std::filesystem::path reference;
    std::vector<std::string> metrics;
  } eval;

  struct {
    double seconds = 0.5;
    bool layers = false;
  } bench;

  struct {
    std::vector<std::string> chains;
    std::uint64_t seed = 0;
  } refine;

  struct {
    std::string method;
    std::string weight_method;
    std::vector<std::string> layers;
    std::vector<std::filesystem::path> statistics;
    std::string shard = "1/1";
    std::size_t kept_samples = 0;
    bool keeps_extremes = false;
    bool power_of_two = false;
  } calibration;

  struct {
    std::optional<double> max_drop;
    std::optional<double> min_sqnr;
    std::optional<std::size_t> max_bytes;
    std::string metric;
    std::vector<std::filesystem::path> data;

    // What a program may give in place of --data and --metric. `score` needs no samples, and higher is better.
    std::shared_ptr<sample_supply> supply;
    std::function<std::unique_ptr<requant::metric>()> make_metric;
    std::function<double(const requant::graph&)> score;

    bool has_samples() const noexcept { return !data.empty() || supply; }
  } budget;

  struct {
    std::vector<std::filesystem::path> files;
    std::filesystem::path dump;
    bool may_follow = false;  ///< a program may ask for one later
  } report;

  std::int64_t time_axis = 2;

  struct {
    std::string input_shapes;
    std::filesystem::path dump_outputs;
    std::filesystem::path dump_layers;
  } run;

  struct {
    std::optional<std::size_t> epochs;
    std::optional<std::size_t> batch_size;
    std::optional<double> learning_rate;
  } finetune;

  struct {
    std::string target;
    int opt_level = 3;
    bool prints_changes = false;
  } lower;

  bool dot = false;
  std::filesystem::path cfg;
};

/// Parses the words, performs what they ask for, and gives the exit status.
int run_command(int count, const char* const* words);

/// What a program asks for through calls.hpp. `machine` takes only the options that they all take.
enum class call : std::uint8_t { machine, load, run, quantize, finetune, calibrate };

/// Parses options as the command does. They name no model, and none is required.
arguments arguments_for(call job, std::vector<std::string> options);

void quantize(const arguments& given);
void finetune(const arguments& given);
void calibrate(const arguments& given);
void run(const arguments& given);
void eval(const arguments& given);
void bench(const arguments& given);
void inspect(const arguments& given);
void export_model(const arguments& given);
void stream(const arguments& given);
void lower(const arguments& given);
void isas(const arguments& given);
void follow_cfg(const arguments& given);
void list_fields();
void list_plugins();

/// Applies --memory-limit to the whole process.
void limit_process(const machine_arguments& given);

/// Has SIGINT, SIGTERM and SIGHUP remove unfinished files first. Call it before any other thread starts.
void stop_cleanly_on_signals();

/// The instruction sets that this build can use on this CPU, fastest first.
std::vector<std::string> isa_names();

/// The methods that --refine knows, with commas between.
std::string refinement_names();

}  // namespace cli
