// What a rule sees of one operator of the file, and of the subgraph around it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/tflite/model_file.hpp>
#include <requant/formats/tflite/settled_builder.hpp>
#include <requant/formats/tflite/variables.hpp>

namespace requant::detail::tflite::reading {

/// Where a subgraph's nodes go.
struct destination {
  const model_file& file;
  building& shared;
  graph& model;
  variable_map* variables = nullptr;  ///< null in a body
  bool sets_first_values = false;     ///< of the variables, as the subgraph that CALL_ONCE names does
  std::size_t depth = 0;

  destination within_body(graph& body) const { return {file, shared, body, nullptr, false, depth}; }
};

/// Adds the nodes of a subgraph, and returns its outputs.
REQUANT_LAZY std::vector<value_id> import_subgraph(destination place, std::int64_t index,
                                                   const std::vector<value_id>& inputs);

/// The zeros that a PAD put around an image.
struct image_padding {
  value_id image;
  shape pads;
};

/// One use of a subgraph.
struct subgraph_scope {
  destination place;
  std::vector<table> tensors;
  std::map<std::int32_t, value_id> values{};
  std::map<std::int32_t, std::string> handles{};  ///< the variables that tensors stand for
  std::map<value_id, image_padding> paddings{};

  REQUANT_LAZY value_id value_of(std::int32_t index) {
    if (const auto found = values.find(index); found != values.end()) return found->second;
    const table& source = numbered(tensors, index, "tensor");
    value stored = declared_value(source);
    within(text("tensor '", stored.name, "'"), [&] {
      require(!source[tensor_fields::is_variable], "only a recurrent layer may read a variable tensor");
      stored.constant = place.file.elements_of(source);
      require(stored.constant != nullptr, "it is read before it is computed");
      if (stored.quantized) check_fits(*stored.quantized, stored.constant->extents());
    });
    return values[index] = place.model.add_value(std::move(stored));
  }

  /// An operator goes by the name of its first output.
  REQUANT_LAZY std::string operator_name(const table& operation, std::size_t position) const {
    const std::vector<std::int32_t> outputs = operation[operator_fields::outputs];
    const std::string name = outputs.empty() ? "" : numbered(tensors, outputs[0], "tensor")[tensor_fields::name];
    return name.empty() ? text("operator_", position) : name;
  }
};

class operator_import : public settled_builder {
 public:
  REQUANT_LAZY operator_import(subgraph_scope& around, const table& operation, std::string name)
      : settled_builder(around.place.model, around.place.shared, std::move(name)),
        scope(around),
        source(operation),
        inputs_(operation[operator_fields::inputs]),
        outputs_(operation[operator_fields::outputs]),
        first_value_(model.values.size()) {}

  subgraph_scope& scope;
  table source;

  /// Options of another type count as absent, as they do in LiteRT.
  template <class Options>
  table options() const {
    return source[operator_fields::builtin_options_type] == Options::type ? source[operator_fields::builtin_options]
                                                                          : table();
  }

  bool follows_micro() const noexcept { return scope.place.shared.follows_micro; }

  std::size_t input_count() const noexcept { return inputs_.size(); }
  std::size_t output_count() const noexcept { return outputs_.size(); }
  bool has_input(std::size_t index) const noexcept { return index < inputs_.size() && inputs_[index] != no_tensor; }

  REQUANT_LAZY std::int32_t input_tensor(std::size_t index) const {
    require(has_input(index), "input ", index, " is missing");
    return inputs_[index];
  }

  REQUANT_LAZY std::int32_t output_tensor(std::size_t index) const {
    require(index < outputs_.size(), "output ", index, " is missing");
    return outputs_[index];
  }

  REQUANT_LAZY const table& tensor_numbered(std::int32_t index) const {
    return numbered(scope.tensors, index, "tensor");
  }

  /// An input that may have a scale for each channel.
  REQUANT_LAZY value_id weights(std::size_t index) { return scope.value_of(input_tensor(index)); }

  REQUANT_LAZY value_id input(std::size_t index = 0) {
    const value_id id = weights(index);
    const std::optional<quantization>& codes = model.values[id].quantized;
    require(!codes || codes->is_per_tensor(), "input ", index, " cannot have a scale for each channel");
    return id;
  }

  /// An input of an operator that has no quantized form.
  REQUANT_LAZY value_id plain_input(std::size_t index = 0) {
    const value_id id = input(index);
    require(!model.values[id].quantized, "its quantized form is not supported");
    return id;
  }

  REQUANT_LAZY std::vector<value_id> inputs_from(std::size_t first) {
    std::vector<value_id> all;
    for (std::size_t index = first; index < input_count(); ++index) {
      all.push_back(input(index));
    }
    return all;
  }

  REQUANT_LAZY const tensor& constant(std::size_t index) {
    const shared_tensor& contents = model.values[weights(index)].constant;
    require(contents != nullptr, "input ", index, " must be constant");
    return *contents;
  }

  /// A short list, such as a shape. Its numbers fit 32 bits, so that arithmetic on them cannot overflow.
  REQUANT_LAZY shape integers(std::size_t index) {
    require(!is_floating(constant(index).type()), "input ", index, " must hold integers");
    shape numbers = to_vector<std::int64_t>(constant(index));
    for (std::int64_t& number : numbers) {
      number = qint<32>::codes.clamp(number);
    }
    return numbers;
  }

  REQUANT_LAZY shape integers(std::size_t index, std::size_t count) {
    shape numbers = integers(index);
    require(numbers.size() == count, "input ", index, " must hold ", count, " integers, not ", numbers.size());
    return numbers;
  }

  REQUANT_LAZY shape extents_of_rank(value_id x, std::size_t rank) const {
    require(extents(x).size() == rank, "expected ", rank, " axes but found the shape ", extents(x));
    return extents(x);
  }

  /// What the file says of an output. Its shape may be out of date, and is not used.
  REQUANT_LAZY value output(std::size_t index = 0) const {
    value declared = declared_value(tensor_numbered(output_tensor(index)));
    require(!declared.quantized || declared.quantized->is_per_tensor(), "output ", index,
            " cannot have a scale for each channel");
    return declared;
  }

  /// The codes of output 0, for an operator that computes it from `operands`. All have codes, or none.
  REQUANT_LAZY std::optional<quantization> result_codes(std::initializer_list<value_id> operands) const {
    std::optional<quantization> codes = output().quantized;
    for (const value_id id : operands) {
      require(model.values[id].quantized.has_value() == codes.has_value(),
              "its operands and its result must all be quantized, or none");
    }
    return codes;
  }

  /// Makes the stored numbers of `result` an output. They take the output's scale, as they do in LiteRT.
  REQUANT_LAZY void finish(value_id result, std::size_t index = 0) {
    const value declared = output(index);
    require(model.values[result].type == declared.type, "output ", index, " is declared as ", declared.type,
            " but would be ", model.values[result].type);
    bind(relabel(result, declared.quantized), index);
  }

  /// The same without a look at the output's type.
  REQUANT_LAZY void bind(value_id result, std::size_t index = 0) {
    const std::string name = tensor_numbered(output_tensor(index))[tensor_fields::name];
    if (result >= first_value_) {
      if (!name.empty()) model.values[result].name = name;
      if (!model.nodes.empty() && model.nodes.back().outputs.front() == result) model.nodes.back().name = make.name();
    }
    scope.values[output_tensor(index)] = result;
  }

  REQUANT_LAZY variable_map& variables() const {
    require(scope.place.variables != nullptr, "variables inside a branch or a loop are not supported");
    return *scope.place.variables;
  }

 private:
  std::vector<std::int32_t> inputs_;
  std::vector<std::int32_t> outputs_;
  std::size_t first_value_;
};

using operator_reader = void (*)(operator_import&);

}  // namespace requant::detail::tflite::reading
