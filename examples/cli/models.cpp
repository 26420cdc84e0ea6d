#include "models.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>
#include <vector>

#include <requant/compass/ir.hpp>
#include <requant/data/numpy.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/passes/optimize.hpp>

#include "words.hpp"

namespace cli {
namespace {

/// Nothing, unless all of `words` is numbers that `read` takes, with commas between.
template <class Number>
std::optional<requant::tensor> parse_numbers(std::string_view words, std::optional<Number> (*read)(std::string_view)) {
  std::vector<Number> numbers;
  for (std::size_t start = 0; start <= words.size();) {
    const std::size_t stop = std::min(words.find(',', start), words.size());
    const std::optional<Number> number = read(words.substr(start, stop - start));
    if (!number) return std::nullopt;
    numbers.push_back(*number);
    start = stop + 1;
  }
  return requant::tensor(numbers.size() == 1 ? requant::shape{} : requant::shape{std::ssize(numbers)}, numbers);
}

requant::tensor parse_constant(const std::string& name, const std::string& words) {
  if (words == "true" || words == "false") return {requant::shape{}, std::vector<bool>{words == "true"}};
  if (auto integers = parse_numbers(words, integer_in)) return *integers;  // a double would round large ones
  if (auto reals = parse_numbers(words, real_in)) return *reals;
  const std::string extension = extension_of(words);
  if (extension == ".npy" || extension == ".npz") return requant::load_array(words, name);
  throw usage_error("--set " + name + ": '" + words + "' is not a number, a list of numbers or a .npy file");
}

bool has_input(const requant::graph& model, const std::string& name) {
  return std::ranges::any_of(model.inputs, [&](requant::value_id id) { return model.values[id].name == name; });
}

requant::graph read_model(const model_arguments& given) {
  using enum requant::tflite_arithmetic;
  const requant::tflite_arithmetic arithmetic = given.tflite_arithmetic == "micro" ? micro : litert;
  if (given.bytes) return within(given.name(), [&] { return requant::model_from_bytes(*given.bytes, arithmetic); });
  if (!given.loaded) return requant::load_model(given.path, arithmetic);
  if (arithmetic == micro) throw usage_error("--tflite-arithmetic: the model is loaded already");
  return *given.loaded;
}

}  // namespace

requant::graph load(const model_arguments& given, const load_options& options) {
  requant::graph model = read_model(given);
  for (const assignment& constant : given.constants) {
    if (options.skips_absent_constants && !has_input(model, constant.first)) continue;
    const requant::tensor contents = parse_constant(constant.first, constant.second);
    within(given.name(), [&] { requant::set_input(model, constant.first, contents); });
  }
  within(given.name(), [&] {
    if (!given.constants.empty()) requant::optimize(model);
    if (options.raw) requant::strip_conversions(model);
  });
  return model;
}

std::map<std::string, requant::real_range, std::less<>> ranges_given_in(const std::filesystem::path& path) {
  if (extension_of(path) != ".txt") return {};
  return requant::compass_ranges(path);
}

void save(const requant::graph& model, const std::filesystem::path& path, requant::onnx_consumer consumer) {
  if (extension_of(path) == ".onnx") {
    requant::write_onnx(model, path, {.consumer = consumer});
  } else {
    requant::save_model(model, path);
  }
}

bool is_compass_ir(const std::filesystem::path& path) { return extension_of(path) == ".txt"; }

bool needs_fixed_shapes(const std::filesystem::path& path) {
  return is_compass_ir(path) || extension_of(path) == ".hpp" || extension_of(path) == ".h";
}

void fix_input_shapes(requant::graph& model, const std::vector<requant::tensor>& sample) {
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    model.values[model.inputs[i]].extents = sample.at(i).extents();
  }
}

std::size_t stored_size(const std::filesystem::path& path) {
  std::error_code is_absent;
  std::filesystem::path constants = path.string() + ".data";
  if (is_compass_ir(path)) constants = requant::compass_binary_path(path);
  if (extension_of(path) == ".h") constants = requant::c_source_path(path);
  const std::uintmax_t constant_bytes = std::filesystem::file_size(constants, is_absent);
  return std::filesystem::file_size(path) + (is_absent ? 0 : constant_bytes);
}

}  // namespace cli
