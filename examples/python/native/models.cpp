// Models, and the results of quantizing.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/runtime/rq.hpp>

#include "bindings.hpp"
#include "cli/calls.hpp"

namespace binding {
namespace {

using cli::held_model;
using cli::held_result;

nb::tuple describe(const requant::value& subject) {
  std::optional<float> scale;
  std::optional<std::int32_t> zero_point;
  if (subject.quantized && subject.quantized->is_per_tensor()) {
    scale = subject.quantized->per_tensor().scale;
    zero_point = subject.quantized->per_tensor().zero_point;
  }
  return nb::make_tuple(subject.name, to_string(subject.type), subject.extents, scale, zero_point);
}

nb::list describe_all(const requant::graph& model, const std::vector<requant::value_id>& ids) {
  nb::list described;
  for (const requant::value_id id : ids) {
    described.append(describe(model.values[id]));
  }
  return described;
}

nb::bytes bytes_of(const held_model& self) {
  const std::vector<std::byte> file = requant::to_rq(*self.graph);
  return nb::bytes(file.data(), file.size());
}

nb::list outputs_of(const held_result& self) {
  nb::list outputs;
  for (const requant::output_accuracy& output : self.made.result.outputs) {
    outputs.append(nb::make_tuple(output.name, output.sqnr_db, output.other_lengths_db));
  }
  return outputs;
}

nb::list layers_of(const held_result& self) {
  nb::list layers;
  for (const requant::layer_damage& layer : self.made.result.layers) {
    layers.append(nb::make_tuple(layer.name, layer.op, layer.sqnr_db, layer.bits));
  }
  return layers;
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<held_model>(module, "Model")
      .def_rw("target", &held_model::target)
      .def("inputs", [](const held_model& self) { return describe_all(*self.graph, self.graph->inputs); })
      .def("outputs", [](const held_model& self) { return describe_all(*self.graph, self.graph->outputs); })
      .def(
          "float_nodes", [](const held_model& self) { return requant::float_nodes(*self.graph); }, without_lock())
      .def("weight_bytes", [](const held_model& self) { return requant::weight_bytes(*self.graph); })
      .def("to_bytes", bytes_of)
      .def("save", &held_model::save, without_lock())
      .def("streaming_form", &held_model::streaming_form, without_lock());

  nb::class_<held_result>(module, "Result")
      .def("model", [](const held_result& self) { return self.model; })
      .def("sqnr_db", [](const held_result& self) { return self.made.result.sqnr_db; })
      .def("notes", [](const held_result& self) { return self.made.result.notes; })
      .def("warnings", [](const held_result& self) { return self.made.result.warnings; })
      .def("outputs", outputs_of)
      .def("layers", layers_of)
      .def("summary", &held_result::summary, without_lock())
      .def("save_report", &held_result::save_report, without_lock());
}

}  // namespace binding
