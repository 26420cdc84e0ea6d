// Loading, describing and saving models.
#include "model.hpp"

#include <memory>
#include <utility>

using c_interface::created;
using c_interface::required;

requant_model::requant_model(cli::held_model given) : held(std::move(given)) {
  for (const requant::value_id id : held.graph->inputs) {
    inputs.add(held.graph->values[id]);
  }
  for (const requant::value_id id : held.graph->outputs) {
    outputs.add(held.graph->values[id]);
  }
}

requant_error* requant_model_load(const char* path, const char* const* options, requant_model** model) {
  return created(model, "model", [&] {
    cli::arguments given = c_interface::arguments_from(cli::call::load, options);
    given.model.path = required(path, "path");
    return std::make_unique<requant_model>(cli::call_load(given));
  });
}

requant_error* requant_model_from_bytes(const void* data, size_t bytes, const char* const* options,
                                        requant_model** model) {
  return created(model, "model", [&] {
    cli::arguments given = c_interface::arguments_from(cli::call::load, options);
    given.model.bytes = c_interface::bytes_at(data, bytes, "data");
    return std::make_unique<requant_model>(cli::call_load(given));
  });
}

requant_error* requant_model_save(const requant_model* model, const char* path) {
  return c_interface::guarded([&] { required(model, "model")->held.save(required(path, "path")); });
}

requant_error* requant_model_streaming_form(const requant_model* model, int64_t time_axis, requant_model** streaming) {
  return created(streaming, "streaming", [&] {
    return std::make_unique<requant_model>(required(model, "model")->held.streaming_form(time_axis));
  });
}

size_t requant_model_input_count(const requant_model* model) { return model == nullptr ? 0 : model->inputs.size(); }
size_t requant_model_output_count(const requant_model* model) { return model == nullptr ? 0 : model->outputs.size(); }

const requant_tensor_info* requant_model_input(const requant_model* model, size_t index) {
  return model == nullptr ? nullptr : model->inputs.at(index);
}

const requant_tensor_info* requant_model_output(const requant_model* model, size_t index) {
  return model == nullptr ? nullptr : model->outputs.at(index);
}

void requant_model_free(requant_model* model) { delete model; }
