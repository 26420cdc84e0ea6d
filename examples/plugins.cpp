// A template to copy: adds an operator, a data source and a metric from outside the library.
// Usage: example-plugins FOLDER, where it keeps its two files.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include <requant/requant_full.hpp>

/// Reverses the last axis.
struct mirror {
  static constexpr std::string_view name = "Mirror";
  using signatures = requant::forms<requant::signature<float>, requant::signature<requant::centered>>;
  static constexpr auto rule = requant::quantize_rule::pass_through;

  void infer(requant::shape_context& context) const {
    if (context.input(0).rank() == 0) throw requant::error("a scalar has no axis to reverse");
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  template <class Signature>
  requant::step prepare(Signature, requant::plan_context& context) const {
    using number = std::conditional_t<requant::float_form<Signature>, float, std::int32_t>;
    return [row = static_cast<std::size_t>(context.input(0).extents.back())](const requant::frame& run) {
      for (std::size_t first = 0; first < run.input<number>(0).size(); first += row) {
        std::ranges::reverse_copy(run.input<number>(0).subspan(first, row), &run.output<number>(0)[first]);
      }
    };
  }
};

/// A text file of numbers, as many to a sample as the model's input takes.
class text_samples final : public requant::data_source {
 public:
  text_samples(const std::filesystem::path& path, const requant::graph& model)
      : name_(path.string()), blank_(requant::load_inputs(model).at(0)) {
    std::ifstream file(path);
    numbers_.assign(std::istream_iterator<float>(file), {});
    if (!file.eof() || numbers_.size() % blank_.size() != 0) throw requant::error(name_ + ": is not whole samples");
  }

  std::string name() const override { return name_; }
  std::size_t size() const override { return numbers_.size() / blank_.size(); }

  std::vector<requant::tensor> sample(std::size_t index) override {
    requant::tensor input = blank_;
    std::copy_n(&numbers_.at(index * input.size()), input.size(), input.values<float>().begin());
    return {input};
  }

 private:
  std::string name_;
  requant::tensor blank_;
  std::vector<float> numbers_;
};

/// How many of the first output's numbers exceed a threshold.
class count_above final : public requant::metric {
 public:
  explicit count_above(float threshold) : threshold_(threshold) {}

  void add(const requant::scored_sample& sample) override {
    count_ += std::ranges::count_if(sample.outputs[0].values<float>(), [&](float y) { return y > threshold_; });
  }

  double result() const override { return static_cast<double>(count_); }

 private:
  float threshold_;
  std::ptrdiff_t count_ = 0;
};

int main(int count, char** words) {
  const std::filesystem::path folder = count > 1 ? words[1] : ".";
  const std::string samples_file = folder / "samples.txt";
  const std::string model_file = folder / "mirror.rq";

  requant::registry operators = requant::builtin_operators();
  requant::register_family(operators, requant::family<mirror>{});

  requant::compass_options plugins;
  plugins.datasets.add("TextDataset", "numbers in a text file", [](const requant::dataset_request& request) {
    return requant::dataset{std::make_unique<text_samples>(request.data, request.model)};
  });
  plugins.metrics.add("CountAbove", "(THRESHOLD): numbers above it", [](const std::vector<std::string>& arguments) {
    return std::make_unique<count_above>(arguments.empty() ? 0.0F : std::stof(arguments[0]));
  });

  // The operator and the data source serve `quantize` as the built-in ones do.
  requant::graph model;
  const requant::value_id x = model.add_input("x", requant::dtype::float32, requant::shape{3});
  model.outputs = {model.add_node("y", "Relu", {model.add_node("mirrored", "Mirror", {x})})};
  std::ofstream(samples_file) << "1 -2 3\n0.25 2 -1\n";
  text_samples samples(samples_file, model);
  const requant::graph quantized = requant::quantize(model, samples, {}, operators).model;
  requant::save_model(quantized, model_file, operators);
  const std::vector<requant::tensor> outputs = requant::session(quantized, {}, operators).run(samples.sample(0));
  for (const float y : outputs[0].values<float>()) {
    std::cout << std::lround(y) << ' ';
  }

  // A configuration can name the plug-ins. `read_compass_fields` would read these fields from a .cfg file.
  const requant::compass_fields fields{{"graph", model_file},
                                       {"skip_optimization", "true"},
                                       {"dataset", "TextDataset"},
                                       {"data", samples_file},
                                       {"metric", "CountAbove(0.5)"}};
  const requant::compass_result result = requant::run_compass_job(fields, plugins, operators);
  std::cout << "above 0.5: " << result.scores.at(0).quantized.value() << '\n';
}
