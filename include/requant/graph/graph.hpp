// A model: values, and the nodes that compute them. It knows no concrete operator and no detail of any CPU.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/core/config.hpp>
#include <requant/graph/attributes.hpp>
#include <requant/graph/quantization.hpp>
#include <requant/graph/tensor.hpp>

namespace requant {

/// An index into `graph::values`.
using value_id = std::uint32_t;

/// Stands for an optional operand that is left out.
inline constexpr value_id no_value = std::numeric_limits<value_id>::max();

/// An input of the graph, a constant, or an output of one node.
///
/// `type` and `extents` are binding for inputs and constants. Elsewhere they are notes for passes and writers, which
/// `annotate` fills in; the planner works them out afresh.
struct value {
  std::string name{};
  dtype type = dtype::float32;
  std::optional<shape> extents{};           ///< absent if even the rank is unknown; may hold `dynamic_extent`
  std::optional<quantization> quantized{};  ///< set if the elements are codes that stand for real numbers
  shared_tensor constant{};
};

/// Copies are cheap: they share their constants.
struct graph {
  /// Known as `requant::node`. It is defined in here because its bodies are graphs.
  struct node {
    std::string name{};
    std::string op{};
    std::vector<value_id> inputs{};
    std::vector<value_id> outputs{};
    attribute_map attributes{};
    std::vector<graph> bodies{};  ///< branches and loop bodies; they see only what is passed to their inputs

    bool has_input(std::size_t index) const noexcept { return index < inputs.size() && inputs[index] != no_value; }
    bool has_output(std::size_t index) const noexcept { return index < outputs.size() && outputs[index] != no_value; }

    /// Whether its operator is one of these.
    template <class... Operators>
    bool is() const noexcept {
      return ((op == Operators::name) || ...);
    }

    /// Its attributes as the members of an operator, or of a part that operators share. Absent ones have their
    /// defaults.
    template <class Operator>
    Operator as() const {
      return detail::from_attributes<Operator>(attributes);
    }
  };

  std::deque<value> values{};  ///< deques, so that references outlive an addition
  std::deque<node> nodes{};    ///< each after those whose outputs it reads
  std::vector<value_id> inputs{};
  std::vector<value_id> outputs{};
  arithmetic_kind arithmetic = arithmetic_kind::exact;

  REQUANT_LAZY value_id add_value(value added) {
    if (added.quantized) added.type = added.quantized->storage();
    values.push_back(std::move(added));
    return static_cast<value_id>(values.size() - 1);
  }

  REQUANT_LAZY value_id add_input(std::string name, dtype type, std::optional<shape> extents) {
    return inputs.emplace_back(add_value({.name = std::move(name), .type = type, .extents = std::move(extents)}));
  }

  REQUANT_LAZY value_id add_constant(std::string name, tensor contents, std::optional<quantization> quantized = {}) {
    auto shared = std::make_shared<const tensor>(std::move(contents));
    return add_value({std::move(name), shared->type(), shared->extents(), std::move(quantized), shared});
  }

  /// Appends a node with one output, which it returns. The node and the output are both called `name`.
  REQUANT_LAZY value_id add_node(std::string name, std::string_view op, std::vector<value_id> operands,
                                 attribute_map attributes = {}) {
    const value_id output = add_value({.name = name});
    nodes.push_back({std::move(name), std::string(op), std::move(operands), {output}, std::move(attributes), {}});
    return output;
  }
};

using node = graph::node;

/// The names of operators, as nodes and files have them.
template <class... Operators>
std::vector<std::string> operator_names() {
  return {std::string(Operators::name)...};
}

namespace detail {

/// An attribute that any node may have. Its floats then get the bits of the scalar kernels, whose sums have one order
/// on every CPU.
inline constexpr std::string_view same_bits_mark = "same_bits";

/// How a message refers to a node.
REQUANT_LAZY std::string describe(const node& subject) { return text("node '", subject.name, "' (", subject.op, ")"); }

}  // namespace detail
}  // namespace requant
