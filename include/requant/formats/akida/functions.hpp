// The local functions that say, in standard ONNX, what each of Akida's layers computes. They work in float32.
// BrainChip's converter knows a layer by the function's name, and its operands by those of the function's inputs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <requant/formats/onnx/encode.hpp>

namespace requant::detail::akida {

inline constexpr std::string_view onnx_domain = "com.brainchip";
inline constexpr std::int64_t onnx_opset = 21;

/// A node in that domain, and the function that it calls. Each step reads the result of the one before.
REQUANT_LAZY class layer_call {
 public:
  using node_message = onnx::message<onnx::node_field>;
  using tensor_message = onnx::message<onnx::tensor_field>;

  /// An attribute of a step that the caller gives, as `outer`.
  struct passed {
    std::string inner;
    std::string outer;
    attribute setting;
  };

  /// `sources` are the names of one or two operands that are computed. The first step reads the first.
  layer_call(std::string name, std::vector<std::string> sources)
      : name_(std::move(name)), operands_(std::move(sources)) {
    formals_.resize(operands_.size(), "Y");
    formals_.front() = "X";
  }

  std::string op;
  std::string latest = "X";

  /// A constant operand, under the name by which steps read it.
  std::string parameter(const std::string& formal, const tensor& contents) {
    operands_.push_back(text(name_, "/", formal));
    constants_.push_back(onnx::encode_tensor(operands_.back(), contents));
    return formals_.emplace_back(formal);
  }

  std::string as_float(const std::string& operand) { return aside("Cast", {operand}, to(dtype::float32)); }
  std::string real(const std::string& formal, const tensor& contents) { return as_float(parameter(formal, contents)); }
  std::string number(float real_number) { return aside("Constant", {}, {{"value_float", real_number}}); }
  std::string integers(const shape& numbers) { return aside("Constant", {}, {{"value_ints", numbers}}); }

  static attribute_map to(dtype type) { return {{"to", onnx::data_type_of(type).number}}; }

  /// A step that is not part of the chain.
  std::string aside(std::string_view step_op, const std::vector<std::string>& inputs, const attribute_map& own = {}) {
    std::string result = text("step", steps_.size());
    steps_.push_back(onnx::encode_node("", step_op, inputs, {result}, own));
    return result;
  }

  void then(std::string_view step_op, std::vector<std::string> more = {}, const attribute_map& own = {},
            const std::vector<passed>& given = {}) {
    more.insert(more.begin(), latest);
    latest = aside(step_op, more, own);
    for (const auto& [inner, outer, setting] : given) {
      steps_.back().add(
          onnx::node_field::attribute,
          onnx::start_attribute(inner, type_of(setting)).add(onnx::attribute_field::ref_attr_name, outer));
      attributes_[outer] = setting;
    }
  }

  /// From a frame [N, C, H, W] to the last `size` of them, [N, C, size, H, W].
  void remember(std::int64_t size, const std::string& model_id) {
    then("FifoOp", {}, {},
         {{"fifo_size", "fifo_size", size}, {"model_id", "model_id", model_id}, {"variable_id", "fifo_name", name_}});
    steps_.back().add(onnx::node_field::domain, onnx_domain);
    then("Cast", {}, to(dtype::float32));  // which tells shape inference the type
  }

  const std::vector<tensor_message>& constants() const noexcept { return constants_; }

  node_message caller(const std::string& result) const {
    return onnx::encode_node(name_, op, operands_, {result}, attributes_).add(onnx::node_field::domain, onnx_domain);
  }

  onnx::message<onnx::function_field> function() const {
    using field = onnx::function_field;
    constexpr field attribute_name{6};
    onnx::message<field> made;
    made.add(field::name, op).add(field::domain, onnx_domain).add(field::input, formals_).add(field::output, latest);
    for (const auto& each : attributes_) {
      made.add(attribute_name, each.first);
    }
    made.add(field::node, steps_).add(field::opset_import, onnx::encode_opset("", onnx_opset));
    return made.add(field::opset_import, onnx::encode_opset(onnx_domain, 1));
  }

 private:
  static onnx::attribute_type type_of(const attribute& setting) {
    if (std::holds_alternative<shape>(setting)) return onnx::attribute_type::integers;
    return std::holds_alternative<std::string>(setting) ? onnx::attribute_type::text : onnx::attribute_type::integer;
  }

  std::string name_;
  std::vector<std::string> operands_;
  std::vector<std::string> formals_;
  attribute_map attributes_;
  std::vector<tensor_message> constants_;
  std::vector<node_message> steps_;
};

}  // namespace requant::detail::akida
