// Quantizing on samples from a callback.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/sample_supply.hpp"
#include "model.hpp"

struct requant_result {
  explicit requant_result(const cli::held_result& held)
      : model(held.model),
        sqnr_db(held.made.result.sqnr_db),
        summary(held.summary()),
        warnings(held.made.result.warnings) {}

  requant_model model;
  double sqnr_db;
  std::string summary;
  std::vector<std::string> warnings;
};

namespace c_interface {
namespace {

using requant::messages::text;

std::optional<requant::tensor> copy_of(const requant_array& array) {
  if (array.data == nullptr) return std::nullopt;
  requant::tensor numbers(dtype_from(array.type), shape_from(array.shape));
  std::ranges::copy(bytes_at(array.data, numbers.bytes().size(), "data"), numbers.bytes().begin());
  return numbers;
}

class callback_samples final : public cli::sample_supply {
 public:
  explicit callback_samples(const requant_samples& given) : given_(given) { required(given.read, "samples.read"); }

  std::string name() const override { return "the samples"; }

  std::size_t open(const std::vector<requant::fed_input>& inputs) override {
    inputs_.clear();
    for (const requant::fed_input& input : inputs) {
      std::optional<requant::shape>& extents = inputs_.emplace_back(input.declared).extents;
      if (extents) std::ranges::replace(*extents, requant::dynamic_extent, 1);
    }
    return given_.count;
  }

  std::vector<std::optional<requant::tensor>> read(std::size_t index) override {
    std::vector<requant_array> arrays;
    for (const requant::value& input : inputs_) {
      const requant_shape shape = input.extents ? view_of(*input.extents) : requant_shape{nullptr, -1};
      arrays.push_back({input.name.c_str(), static_cast<std::int32_t>(input.type), shape, nullptr});
    }
    if (const int status = given_.read(given_.user, index, arrays.data(), arrays.size()); status != 0) {
      throw stopped(text(name(), ": the callback returned ", status, " for sample ", index));
    }
    std::vector<std::optional<requant::tensor>> tensors(arrays.size());
    std::ranges::transform(arrays, tensors.begin(), copy_of);
    return tensors;
  }

 private:
  requant_samples given_;
  std::vector<requant::value> inputs_;
};

cli::progress_function progress_from(requant_progress progress, void* user) {
  if (progress == nullptr) return {};
  return [=](std::string_view stage, std::size_t done, std::size_t total) {
    if (progress(user, std::string(stage).c_str(), done, total) != 0) throw stopped(text("stopped while ", stage));
  };
}

}  // namespace
}  // namespace c_interface

requant_error* requant_quantize(const requant_model* model, const requant_samples* samples, const char* const* options,
                                requant_progress progress, void* user, requant_result** result) {
  using namespace c_interface;
  return created(result, "result", [&] {
    cli::arguments given = arguments_from(cli::call::quantize, options);
    required(model, "model")->held.give_to(given.model);
    if (samples != nullptr) {
      if (given.data.has_samples()) throw cli::usage_error("--calib: there is a callback for samples too");
      given.data.supply = std::make_shared<callback_samples>(*samples);
    }
    return std::make_unique<requant_result>(
        cli::call_quantize(cli::call::quantize, given, progress_from(progress, user)));
  });
}

const requant_model* requant_result_model(const requant_result* result) {
  return result == nullptr ? nullptr : &result->model;
}

double requant_result_sqnr_db(const requant_result* result) {
  return result == nullptr ? std::numeric_limits<double>::quiet_NaN() : result->sqnr_db;
}

const char* requant_result_summary(const requant_result* result) {
  return result == nullptr ? "" : result->summary.c_str();
}

const char* requant_result_warning(const requant_result* result, size_t index) {
  return result == nullptr || index >= result->warnings.size() ? nullptr : result->warnings[index].c_str();
}

void requant_result_free(requant_result* result) { delete result; }
