// What an operator sees while a float graph is turned into an integer one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include <requant/graph/graph.hpp>
#include <requant/quant/scheme.hpp>

namespace requant {

/// The ways to quantize an operator. A node with no real-valued operand is left as it is, whatever its rule.
enum class quantize_rule : std::uint8_t {
  none,          ///< no integer form: the node stays in float, and is reported
  pass_through,  ///< the outputs keep the codes of input 0; other inputs are left alone
  table,         ///< a function of one number: it becomes part of a Table
  rescale,       ///< every real input is quantized, and every real output gets its calibrated range
  weighted,      ///< input 1 holds weights whose axis 0 is the output channel, and input 2 an optional bias
  index,         ///< every real input is quantized, and the outputs are exact integers
  custom,        ///< the operator's `quantize` member decides
};

/// Nodes are visited in order, so the inputs of this one are already quantized, but for constants and for values that
/// follow from shapes alone. A rule calls `quantize_input` or `convert_input` for each input that its integer form
/// reads as codes, and `set_output` for each real output.
class quantize_context {
 public:
  virtual ~quantize_context() = default;

  virtual const node& current() const noexcept = 0;
  virtual const value& input(std::size_t index) const = 0;
  virtual const value& output(std::size_t index) const = 0;

  /// Whether an operand is present and stands for real numbers: it is floating-point or quantized.
  virtual bool is_real_input(std::size_t index) const = 0;
  virtual bool is_real_output(std::size_t index) const = 0;

  virtual arithmetic_kind arithmetic() const noexcept = 0;

  /// The scheme that the settings ask for, for this node's outputs.
  virtual scheme activation_scheme() const = 0;

  /// What calibration saw of a value of this graph or of a body; for a constant, its own range.
  virtual real_range range(const value& subject) const = 0;

  /// The quantization that an output's calibrated range and the settings call for.
  virtual quantization calibrated(std::size_t index) const = 0;

  /// Makes sure that an input is quantized, per tensor, and tells how. A constant gets `constant_bits` bits, or if
  /// that is 0 as many as activations do.
  virtual quantization quantize_input(std::size_t index, int constant_bits = 0) = 0;

  /// Gives an input the quantization `wanted`, rescaling it first if it has another.
  virtual void convert_input(std::size_t index, const quantization& wanted) = 0;

  /// Quantizes a constant input with the weight scheme; `channel_axis` is that of its output channels.
  virtual quantization quantize_weights(std::size_t index, std::size_t channel_axis) = 0;

  /// Replaces or adds an input with a constant.
  virtual void set_constant(std::size_t index, tensor contents, std::optional<quantization> quantized) = 0;

  virtual void set_output(std::size_t index, const quantization& quantized) = 0;
  virtual void set_attribute(std::string name, attribute setting) = 0;

  /// Turns the node into another operator, with the same operands.
  virtual void become(std::string_view op, attribute_map attributes) = 0;

  /// Does what a named rule does, for a custom rule to build on.
  virtual void apply(quantize_rule rule) = 0;

  /// Quantizes a body whose real inputs arrive, and whose real outputs must leave, as given. The lists have an entry
  /// for each input and output, empty for those that are not real.
  virtual void quantize_body(std::size_t index, std::span<const std::optional<quantization>> inputs,
                             std::span<const std::optional<quantization>> outputs) = 0;

  /// A body of pointwise operators with one input and one output, as a function in double precision.
  virtual std::function<double(double)> body_function(std::size_t index) const = 0;
};

}  // namespace requant
