// The requant command: its grammar, its help and its exit statuses.
#include <CLI/CLI.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <new>
#include <string>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/files/protected_inputs.hpp>
#include <requant/formats/cpp/cpu_family.hpp>

#include "commands.hpp"
#include "plain_locale.hpp"

namespace cli {
namespace {

constexpr int bad_input = 1;
constexpr int bad_usage = 2;

constexpr const char* overview = R"(Examples:
  requant quantize model.onnx --calib samples.npy -o model.rq
  requant eval model.rq --data test.npy --labels labels.npy --reference model.onnx --metric top1,sqnr
  requant run model.rq --input test.npy -o outputs.npz
  requant bench model.rq --layers
  requant --cfg opt.cfg

Run 'requant SUBCOMMAND --help' for its options.
The exit status is 0 on success, 1 for bad input and 2 for bad usage.)";

constexpr const char* about_data =
    R"(DATA is a .npy file (one input), a .npz file (an array for each input, by name), a picture
(JPEG, PNG, BMP), a sound (WAV, FLAC), a folder of those, or a folder with a folder for each
class. An array's leading axis counts samples. Repeat the option to join several files; they
may differ along the model's symbolic axes.)";

constexpr const char* about_labels =
    "Each sample's label: a .npy file, of classes or one-hot; a text file with one a line; a CSV\n"
    "or TSV file of names and labels; or a folder with an array for each (default: the class folders)";

std::string refuse_negative(const std::string& word) {
  return word.starts_with('-') ? "expected 0 or more but found '" + word + "'" : "";
}

/// CLI::Range lets it through.
std::string refuse_nan(const std::string& word) {
  return std::isnan(std::strtod(word.c_str(), nullptr)) ? "expected a number but found '" + word + "'" : "";
}

/// An option that may be repeated, and takes one word of the form LEFT=RIGHT each time.
void add_assignments(CLI::App& command, const std::string& name, const std::string& form,
                     std::vector<assignment>& target, const std::string& help) {
  const auto store = [&target, name, form](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      const std::size_t sign = word.find('=');
      if (sign == 0 || sign == std::string::npos || sign + 1 == word.size()) {
        throw CLI::ValidationError(name, "expected " + form + " but found '" + word + "'");
      }
      target.emplace_back(word.substr(0, sign), word.substr(sign + 1));
    }
  };
  command.add_option_function<std::vector<std::string>>(name, store, help)->type_name(form)->allow_extra_args(false);
}

/// An option that takes one word, split at `separator`.
template <class Item>
CLI::Option* add_list(CLI::App& command, const std::string& name, const std::string& form, std::vector<Item>& target,
                      char separator, const std::string& help) {
  return command.add_option(name, target, help)->delimiter(separator)->allow_extra_args(false)->option_text(form);
}

void add_machine(CLI::App& command, machine_arguments& machine) {
  std::vector<std::string> names = isa_names();
  names.insert(names.begin(), "best");
  command.add_option("--threads", machine.threads, "Threads to use (default 1); results do not depend on it")
      ->check(CLI::Range(1, most_threads))
      ->option_text("N");
  command.add_option("--memory-limit", machine.memory_gib, "The most that tensors may take (default 8 GiB)")
      ->check(CLI::Range(1, 1 << 20))
      ->option_text("GIB");
  command.add_option("--isa", machine.isa, "Instruction set: best (the default), or one that 'requant isas' lists")
      ->check(CLI::IsMember(names))
      ->option_text("NAME");
}

void add_model(CLI::App& command, model_arguments& model) {
  command.add_option("MODEL", model.path, "The model: .onnx, .tflite, .circle, .rq, or .txt (Compass IR)")
      ->required()
      ->type_name("");
  add_assignments(command, "--set", "NAME=VALUE", model.constants,
                  "Make an input a constant: a number, numbers with commas between, or a .npy file");
  command
      .add_option("--tflite-arithmetic", model.tflite_arithmetic,
                  "Whose bits a quantized .tflite file gives: litert (the default), or micro for TFLite Micro")
      ->check(CLI::IsMember({"litert", "micro"}))
      ->option_text("NAME");
}

void add_images(CLI::App& command, image_arguments& images) {
  const CLI::Range side(1, 1 << 14);
  for (CLI::Option* option : {
           add_list(command, "--resize", "N|HxW", images.resize, 'x',
                    "Scale the shorter side to N, or stretch to HxW (default: just cover the crop)")
               ->check(side),
           add_list(command, "--crop", "N|HxW", images.crop, 'x', "Keep the centre (default: the input's size)")
               ->check(side),
           add_list(command, "--mean", "M[,M,M]", images.mean, ',', "Subtract this from pixels of 0 to 255"),
           add_list(command, "--deviation", "D[,D,D]", images.deviation, ',', "Then divide by this"),
           command.add_option("--channel-order", images.channel_order, "The model's order (default rgb)")
               ->check(CLI::IsMember({"rgb", "bgr"}))
               ->option_text("rgb|bgr"),
       }) {
    option->group("Pictures");
  }
}

void add_carry(CLI::App& command, data_arguments& data) {
  add_assignments(command, "--carry", "OUT=IN", data.carried,
                  "Feed an output back as the next sample's input, which the data may then lack;\n"
                  "present.*=past.* pairs all that match");
}

CLI::Option* add_data(CLI::App& command, const std::string& name, data_arguments& data, const std::string& help) {
  command.footer(about_data);
  add_images(command, data.images);
  add_carry(command, data);
  command.add_option("--order", data.order, "Whether img10 comes before img2 (name) or after it (number)")
      ->transform(CLI::IsMember({"name", "number"}, CLI::ignore_case))
      ->option_text("name|number");
  return command.add_option(name, data.paths, help)->type_name("DATA")->allow_extra_args(false);
}

void add_output(CLI::App& command, arguments& given, const std::string& help) {
  command.add_option("-o,--output", given.output, help)->required()->type_name("FILE");
}

void add_raw(CLI::App& command, arguments& given) {
  command.add_flag("--raw", given.raw, "Take and give a quantized model's stored integers, not real numbers");
}

void add_json(CLI::App& command, arguments& given) { command.add_flag("--json", given.json, "Print JSON"); }

void add_calibration(CLI::App& command, arguments& given) {
  for (CLI::Option* option : {
           command
               .add_option("--calibration", given.calibration.method,
                           "How activations get their ranges: headroom (the default), mse, extrema, mean, std:N,\n"
                           "percentile:P, scaled-extrema:R, kld, aciq-gauss, aciq-laplace, weighted-scale, given")
               ->type_name("NAME"),
           command
               .add_option("--weight-calibration", given.calibration.weight_method,
                           "The same for each channel of weights (default: extrema)")
               ->type_name("NAME"),
           command
               .add_option("--layer", given.calibration.layers,
                           "Widths for the layers of a name, a pattern with * and ?, or a type: w4a16, w8, a16 or\n"
                           "float. Repeat it; later ones win")
               ->type_name("FILTER=WIDTHS")
               ->allow_extra_args(false),
           command.add_flag("--power-of-two", given.calibration.power_of_two,
                            "Round the scales of activations up to powers of two"),
           command
               .add_option("--stats", given.calibration.statistics,
                           "What 'requant calibrate' wrote, in place of --calib: all the shards, in any order")
               ->type_name("FILE"),
       }) {
    option->group("Calibration");
  }
}

void add_budget(CLI::App& command, arguments& given) {
  auto& budget = given.budget;
  for (CLI::Option* option : {
           command.add_option("--max-drop", budget.max_drop, "Lose at most this much of --metric, in its own unit")
               ->type_name("X"),
           command.add_option("--min-sqnr", budget.min_sqnr, "Reach this SQNR at the outputs")->type_name("DB"),
           command.add_option("--max-bytes", budget.max_bytes, "Keep the weights within N bytes: 250000, 250kB, 2MiB")
               ->transform(CLI::AsSizeValue(true))
               ->check(refuse_negative)
               ->option_text("N"),
           command.add_option("--data", budget.data, "The samples to judge on (default: those of --calib)")
               ->type_name("DATA")
               ->allow_extra_args(false),
           command.add_option("--labels", given.data.labels, "The labels of those samples, as for eval")
               ->type_name("FILE"),
           command.add_option("--metric", budget.metric, "As for eval (default: top1 with labels, else agreement)")
               ->type_name("NAME"),
       }) {
    option->group("Budget, met by widening as few layers as will do");
  }
}

void calibrate_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_data(command, "--calib", given.data, "Samples like those that the model will meet")->required();
  add_output(command, given, "The statistics, for 'requant quantize --stats'");
  command.add_option("--shard", given.calibration.shard, "Take only part I of N; I runs from 1 to N, or 0 to N-1")
      ->type_name("I/N");
  command
      .add_option("--keep-samples", given.calibration.kept_samples,
                  "Store this many samples too, for quantize to check its result on; 128 are enough (default 0)")
      ->check(refuse_negative)
      ->option_text("N");
  command.add_flag("--keep-extremes", given.calibration.keeps_extremes,
                   "Store each tensor's extremes in each sample, which --calibration mean needs");
}

void add_reports(CLI::App& command, arguments& given) {
  command.add_option("--report", given.report.files, "Each layer's error and what would help it: .html or .json")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("--dump", given.report.dump, "Save each layer's float and integer tensors for the first sample")
      ->type_name("DIR");
}

/// What quantize and finetune share.
void add_quantizing(CLI::App& command, arguments& given) {
  add_calibration(command, given);
  add_output(command, given,
             "The quantized model: .rq, .onnx for standard QDQ, .tflite, .circle, .tosa, .txt for Compass IR,\n"
             ".hpp for C++ or .h for C");
  command
      .add_option("--scheme", given.quantize.scheme,
                  "Bits of weights and activations, with no search: w8a8, w4a8, w8a16, w4b32a8, fp8, ...\n"
                  "(default: w8a8, with the few tensors widened that need it)")
      ->type_name("wNaM");
  command
      .add_option("--arithmetic", given.quantize.arithmetic,
                  "Whose rounding to reproduce: exact (the default), tflite, ...")
      ->type_name("NAME");
  command
      .add_option("--target", given.quantize.target,
                  "Quantize, lower and write for onnxruntime (the default for .onnx), openvino, tensorrt,\n"
                  "litert (the default for .tflite), ethos-u (or ethos-u55, ethos-u65, ethos-u85), circle, cadence,\n"
                  "tosa, akida or zhouyi")
      ->type_name("NAME");
  command.add_option("--bound-weights", given.quantize.bound, "Give up a few decibels for faster kernels on AVX2")
      ->transform(CLI::IsMember({"pairs", "quads"}, CLI::ignore_case));
  command.add_flag("--integer-only", given.quantize.integer_only, "Fail if a node has to stay in floating point");
  command
      .add_option(
          "--refine", given.refine.chains,
          "Improve on plain rounding; 'best' picks by itself. Each is NAME[NUMBERS]{LAYERS}, the name one of\n" +
              refinement_names())
      ->type_name("NAME[,NAME]")
      ->allow_extra_args(false);
  command.add_option("--seed", given.refine.seed, "Of whatever is drawn at random (default 0)")
      ->check(refuse_negative)
      ->option_text("N");
  add_reports(command, given);
}

void quantize_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_data(command, "--calib", given.data, "Samples like those that the model will meet");
  add_quantizing(command, given);
  add_budget(command, given);
}

void finetune_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_data(command, "--data", given.data, "The samples to train on; an eighth is held aside")->required();
  command
      .add_option("--labels", given.data.labels,
                  "Each sample's class, as for eval (default: the class folders, or else imitate the float model)")
      ->type_name("FILE");
  const CLI::Range count(1, 1000000);
  command.add_option("--epochs", given.finetune.epochs, "Passes over the samples (default 10)")
      ->check(count)
      ->option_text("N");
  command.add_option("--batch-size", given.finetune.batch_size, "Samples in a step (default 8)")
      ->check(count)
      ->option_text("N");
  command
      .add_option("--learning-rate", given.finetune.learning_rate,
                  "The share of its range that a 4-bit weight may move in a step (default 0.001)")
      ->option_text("R");
  add_quantizing(command, given);
}

void run_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_data(command, "--input", given.data,
           "The samples, which run in order. Or one sample, as a .npy or raw .bin file for each input,\n"
           "with commas between (default: one sample of zeros)");
  command.add_option("--input-shape", given.run.input_shapes, "The shapes of that one sample (default: the model's)")
      ->type_name("[[1,3],[1]]");
  command
      .add_option("-o,--output", given.output,
                  ".npz for every output by name, .npy for the first; each is [samples, ...].\n"
                  "Or FOLDER/, for a .npz file for each sample")
      ->type_name("FILE");
  command.add_option("--dump-outputs", given.run.dump_outputs, "Save the first sample's outputs as raw .bin files")
      ->type_name("FOLDER");
  command.add_option("--dump-layers", given.run.dump_layers, "The same for every layer")->type_name("FOLDER");
  add_raw(command, given);
}

void eval_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_data(command, "--data", given.data, "The samples to score")->required();
  command.add_option("--labels", given.data.labels, about_labels)->type_name("FILE");
  command.add_option("--reference", given.eval.reference, "A model to compare with, usually the float one")
      ->type_name("MODEL");
  add_list(command, "--metric", "NAME[,NAME] REQUIRED", given.eval.metrics, ',',
           "With labels: top1, top5, miou, coco-map, perplexity, ...; with a reference: sqnr, cosine,\n"
           "agreement, ... 'requant --plugin' lists all")
      ->required();
}

void bench_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_data(command, "--input", given.data, "Time the first of these samples (default: zeros, symbolic axes of 1)");
  command.add_option("--seconds", given.bench.seconds, "How long to measure for (default 0.5)")
      ->check(CLI::Range(0.0, 600.0))
      ->check(refuse_nan)
      ->option_text("S");
  command.add_flag("--layers", given.bench.layers, "Also time each layer");
  add_json(command, given);
}

void inspect_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_json(command, given);
  command.add_flag("--dot", given.dot, "Print a drawing in Graphviz's DOT language")->excludes("--json");
}

void export_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_output(command, given,
             "The model in the format of this extension: .rq, .onnx, .tflite, .circle, .tosa, .txt, .hpp or .h");
  add_data(command, "--input", given.data, "Fix the inputs' shapes to those of the first of these samples");
  command.add_option("--cpu", given.cpu, "What generated code is for (default portable)")
      ->check(
          CLI::IsMember(std::vector<std::string>(requant::cpu_family_names.begin(), requant::cpu_family_names.end())));
  command.add_flag("--raw", given.raw, "Leave out a quantized model's conversions from and to real numbers");
}

void stream_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  add_output(command, given, "The model that takes clips of one frame: .rq");
  command.add_option("--time-axis", given.time_axis, "The inputs' axis that counts frames (default 2)")->type_name("N");
}

void lower_options(CLI::App& command, arguments& given) {
  add_model(command, given.model);
  command
      .add_option("--target", given.lower.target,
                  "litert, ethos-u (or ethos-u55, ethos-u65, ethos-u85), circle, cadence, tosa, akida or zhouyi")
      ->required()
      ->type_name("NAME");
  add_output(command, given, "The lowered model, which is written only if the target accepts all of it");
  command.add_option("--opt-level", given.lower.opt_level, "Leave out the passes above this level (default 3)")
      ->check(CLI::Range(0, 3))
      ->option_text("0..3");
  command.add_flag("--print-changes", given.lower.prints_changes, "Print the nodes that each pass removes and adds");
  add_data(command, "--verify", given.data, "Run these samples before and after each pass, and compare the results");
}

struct subcommand {
  const char* name;
  const char* summary;
  void (*add_options)(CLI::App&, arguments&);
  void (*perform)(const arguments&);
};

constexpr subcommand subcommands[] = {
    {"quantize", "Turn a float model into an integer-only one", quantize_options, quantize},
    {"calibrate", "Save the statistics of some samples, to quantize from later", calibrate_options, calibrate},
    {"finetune", "Quantize a model, and train it to win back what few bits lose", finetune_options, finetune},
    {"run", "Run a model on samples and save its outputs", run_options, run},
    {"eval", "Score a model against labels or another model", eval_options, eval},
    {"bench", "Measure the warm latency of one sample", bench_options, bench},
    {"inspect", "List a model's inputs, outputs, nodes and size", inspect_options, inspect},
    {"export", "Convert a model to another format", export_options, export_model},
    {"stream", "Make a causal model take a frame at a time", stream_options, stream},
    {"lower", "Rewrite a model until a target accepts it", lower_options, lower},
    {"isas", "List the instruction sets that this build can use on this CPU", [](CLI::App&, arguments&) {}, isas},
};

void perform_within_limits(void (*perform)(const arguments&), const arguments& given) {
  limit_process(given.machine);
  perform(given);
}

/// The Compass Optimizer's command line, which has no subcommand.
void add_compass_options(CLI::App& program, arguments& given) {
  CLI::Option* cfg =
      program.add_option("-c,--cfg", given.cfg, "Follow a Compass Optimizer configuration")->type_name("FILE");
  add_machine(program, given.machine);
  const CLI::Option* fields =
      program.add_flag("-f,--field")->description("List the fields of such a configuration")->excludes(cfg);
  const CLI::Option* plugins =
      program.add_flag("-p,--plugin")->description("List the data sets and metrics")->excludes(cfg);
  program.callback([&given, cfg, fields, plugins] {
    if (fields->count() > 0) list_fields();
    if (plugins->count() > 0) list_plugins();
    if (cfg->count() > 0) perform_within_limits(follow_cfg, given);
  });
}

int report(const std::string& message, int status) {
  std::cerr << "requant: " << message << (status == bad_usage ? "\nRun with --help for the options.\n" : "\n");
  return status;
}

int parse_and_perform(int count, const char* const* words) {
  arguments given;
  CLI::App program("Quantizes neural networks, and runs them in exact integers.", "requant");
  program.set_version_flag("-v,--version", "requant " REQUANT_VERSION, "Print the version and exit");
  program.require_subcommand(0, 1);
  add_compass_options(program, given);
  for (const subcommand& each : subcommands) {
    CLI::App& command = *program.add_subcommand(each.name, each.summary);
    command.excludes(program.get_option("--cfg"));
    each.add_options(command, given);
    add_machine(command, given.machine);
    command.callback([&given, perform = each.perform] { perform_within_limits(perform, given); });
  }
  program.footer(overview);

  try {
    program.parse(count, words);
  } catch (const CLI::Success& help_or_version) {
    return program.exit(help_or_version);
  } catch (const CLI::ParseError& mistake) {
    return report(mistake.what(), bad_usage);
  }
  if (program.get_subcommands().empty() && program.count("-c") + program.count("-f") + program.count("-p") == 0) {
    std::cerr << program.help();
    return bad_usage;
  }
  return std::cout.flush() ? 0 : report("cannot write to standard output", bad_input);
}

void add_options_of(call job, CLI::App& command, arguments& given) {
  add_machine(command, given.machine);
  switch (job) {
    case call::machine: return;
    case call::quantize: return quantize_options(command, given);
    case call::finetune: return finetune_options(command, given);
    case call::calibrate: return calibrate_options(command, given);
    case call::run: add_carry(command, given.data); [[fallthrough]];
    case call::load: add_model(command, given.model); return add_raw(command, given);
  }
}

}  // namespace

arguments arguments_for(call job, std::vector<std::string> options) {
  const plain_locale plain;
  arguments given;
  CLI::App command;
  command.set_help_flag();
  add_options_of(job, command, given);
  if (job != call::machine) command.remove_option(command.get_option("MODEL"));
  for (CLI::Option* option : command.get_options()) {
    option->required(false);
  }
  std::ranges::reverse(options);  // the parser takes them from the back
  try {
    command.parse(options);
  } catch (const CLI::ParseError& mistake) {
    throw usage_error(mistake.what());
  }
  return given;
}

int run_command(int count, const char* const* words) {
  try {
    const requant::protected_inputs inputs;
    return parse_and_perform(count, words);
  } catch (const usage_error& mistake) {
    return report(mistake.what(), bad_usage);
  } catch (const std::bad_alloc&) {
    return report("out of memory", bad_input);
  } catch (const std::exception& failure) {
    return report(failure.what(), bad_input);
  }
}

}  // namespace cli
