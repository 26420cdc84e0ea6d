// requant run
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <requant/data/tensor_files.hpp>
#include <requant/evaluate/feedback.hpp>
#include <requant/evaluate/layer_dump.hpp>
#include <requant/files/output_file.hpp>
#include <requant/runtime/session.hpp>

#include "clipping.hpp"
#include "commands.hpp"
#include "data.hpp"
#include "folders.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "saved_outputs.hpp"
#include "words.hpp"

namespace cli {
namespace {

/// The parts of "[a, b]".
std::vector<std::string> items_of(std::string_view list) {
  require(list.starts_with('[') && list.ends_with(']'), "expected [...] but found '", list, "'");
  return split(list.substr(1, list.size() - 2));
}

/// From "[[1,32,32,3],[1,4]]".
std::vector<requant::shape> shapes_from(const std::string& words) {
  std::vector<requant::shape> shapes;
  for (const std::string& list : words.empty() ? std::vector<std::string>{} : items_of(words)) {
    requant::shape& extents = shapes.emplace_back();
    for (const std::string& item : items_of(list)) {
      const std::optional<std::int64_t> extent = integer_in(item);
      if (!extent) fail("'", item, "' is not a whole number");
      extents.push_back(*extent);
    }
  }
  return shapes;
}

/// Whether the arguments describe one sample, by a file for each input or by none, rather than files of samples.
bool names_one_sample(const arguments& given) {
  if (given.data.paths.size() != 1) return given.data.paths.empty();
  const std::filesystem::path& path = given.data.paths.front();
  const bool is_list = path.string().find(',') != std::string::npos && !std::filesystem::exists(path);
  return is_list || extension_of(path) == ".bin" || !given.run.input_shapes.empty();
}

std::unique_ptr<requant::data_source> open_inputs(const arguments& given, const requant::graph& model) {
  if (!names_one_sample(given)) {
    if (!given.run.input_shapes.empty()) throw usage_error("--input-shape goes with one --input, or with none");
    return std::make_unique<sample_set>(given.data, model, "running");
  }
  if (given.data.images != image_arguments{}) throw usage_error("the options for pictures need pictures");
  const auto shapes = as_usage("--input-shape", [&] { return shapes_from(given.run.input_shapes); });
  std::vector<std::filesystem::path> files;
  for (const std::string& file : split(given.data.paths.empty() ? "" : given.data.paths[0].string())) {
    if (file.empty()) throw usage_error("--input: a name between commas is empty");
    files.emplace_back(file);
  }
  return std::make_unique<requant::sample_list>(std::vector(1, requant::load_inputs(model, files, shapes)));
}

/// The names of the samples' files, without extensions, if each has its own.
std::vector<std::string> stems_of(const sample_set* samples) {
  std::vector<std::string> stems;
  for (std::size_t index = 0; samples != nullptr && samples->has_names() && index < samples->size(); ++index) {
    stems.push_back(samples->file_of(index).path.stem().string());
  }
  return stems;
}

/// The files hold bare elements, so their types and shapes are printed.
void dump(const std::filesystem::path& folder, std::size_t position, const std::string& name,
          const requant::tensor& contents) {
  const std::filesystem::path file = folder / (requant::layer_file_stem(position, name) + ".bin");
  make_folder(folder);
  requant::write_file(file, contents.bytes());
  std::cout << text(file.string(), "  ", contents.type(), " ", contents.extents(), "\n");
}

void dump_layers(requant::graph model, const std::vector<requant::tensor>& inputs, const std::filesystem::path& folder,
                 const requant::plan_options& options) {
  model.outputs.clear();
  for (const requant::node& layer : model.nodes) {
    std::ranges::remove_copy(layer.outputs, std::back_inserter(model.outputs), requant::no_value);
  }
  const std::vector<requant::tensor> outputs = requant::session(model, options).run(inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    dump(folder, i, model.values[model.outputs[i]].name, outputs[i]);
  }
}

}  // namespace

void run(const arguments& given) {
  if (given.output.empty() && given.run.dump_outputs.empty() && given.run.dump_layers.empty()) {
    throw usage_error("run needs --output, --dump-outputs or --dump-layers");
  }
  const std::string model_name = given.model.path.string();
  const machine cpu(given.machine);
  requant::session model(load(given.model, {.raw = given.raw}), cpu.options());
  requant::feedback loop = within(model_name, [&] { return requant::feedback(model, carried(given.data)); });
  const auto data = open_inputs(given, model.model());
  std::vector<std::string> names;
  for (const requant::value_id output : model.model().outputs) {
    names.push_back(model.model().values[output].name);
  }

  const auto* files = dynamic_cast<const sample_set*>(data.get());
  std::optional<saved_outputs> writer;
  if (!given.output.empty()) {
    writer.emplace(given.output, names, requant::matched_carries(model.model(), carried(given.data)), data->size(),
                   stems_of(files));
    if (writer->are_stacked() && files != nullptr && !files->doubt_of_order().empty()) {
      warn("the outputs are stacked by name, but " + files->doubt_of_order());
    }
  }
  requant::clipping_meter clipping(model.model());
  for (std::size_t index = 0; index < (writer ? data->size() : 1); ++index) {
    std::vector<requant::tensor> inputs = data->sample(index);
    const std::string place = text(model_name, ", sample ", index, " of ", data->name());
    const auto outputs = within(place, [&] { return loop.run(inputs); });
    clipping.add(inputs);
    if (writer) writer->append(outputs);
    if (index > 0) continue;
    for (std::size_t i = 0; i < outputs.size() && !given.run.dump_outputs.empty(); ++i) {
      dump(given.run.dump_outputs, i, names[i], outputs[i]);
    }
    if (!given.run.dump_layers.empty()) dump_layers(model.model(), inputs, given.run.dump_layers, cpu.options());
  }
  if (writer) writer->commit();
  warn_of_clipping(clipping);
}

}  // namespace cli
