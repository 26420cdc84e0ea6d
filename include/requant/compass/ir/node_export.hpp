// What a rule sees of the node that it writes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/network_writer.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/formats/common/export_context.hpp>

namespace requant::detail::compass {

/// A rule adds layers that lead from the node's `bottom`s to its `top`s, or refuses the node with `require`.
class node_export : public export_context {
 public:
  using body_writer = std::function<std::string(const graph& body, const std::vector<port>& inputs)>;

  REQUANT_LAZY node_export(network_writer& target, const node& subject, body_writer write_body = {})
      : export_context(target.model, subject), writer_(target), write_body_(std::move(write_body)) {}

  /// Whether Compass will run the node's layers in integers: the model is quantized, and no operand is a float.
  REQUANT_LAZY bool is_exact() const {
    const auto is_float = [&](value_id id) {
      return id != no_value && is_floating(model.values[id].type) && !model.values[id].constant;
    };
    return writer_.setting.file.is_quantized && std::ranges::none_of(source.inputs, is_float) &&
           std::ranges::none_of(source.outputs, is_float) && !is_in_floats_;
  }

  // Tensors.

  REQUANT_LAZY port bottom(std::size_t index) const {
    return own_bottoms_.contains(index) ? own_bottoms_.at(index) : writer_.port_for(input_id(index));
  }

  REQUANT_LAZY port top(std::size_t index = 0) const {
    return own_tops_.contains(index) ? own_tops_.at(index) : final_top(index);
  }

  // A layer may need its operands in other codes than the node has them. recoding.hpp adds the conversions.

  REQUANT_LAZY void substitute_bottom(std::size_t index, port own) {
    is_in_floats_ |= own.is_float();
    own_bottoms_[index] = std::move(own);
  }

  REQUANT_LAZY void substitute_top(std::size_t index, port own) { own_tops_[index] = std::move(own); }
  const std::map<std::size_t, port>& substituted_tops() const noexcept { return own_tops_; }

  /// The tensor from which other nodes read an output.
  REQUANT_LAZY port final_top(std::size_t index) const { return writer_.port_for(output_id(index)); }

  /// A new tensor of the same kind as `like`, for one of this node's layers to write.
  REQUANT_LAZY port temporary(port like) const {
    like.name = source.name + "/step";
    return writer_.claim(std::move(like));
  }

  /// The top of a new Constant layer, with the type and scale of `like`.
  REQUANT_LAZY port add_constant(const tensor& contents, const port& like) const {
    port result = temporary(like.with_extents(contents.extents()));
    writer_.add_constant(contents, result);
    return result;
  }

  // Layers. References to them stay valid.

  REQUANT_LAZY layer& add(std::string type, std::vector<port> bottoms, std::vector<port> tops) const {
    return writer_.add(source.name, std::move(type), std::move(bottoms), std::move(tops));
  }

  /// From input 0 to output 0.
  REQUANT_LAZY layer& add(std::string type) const { return add(std::move(type), {bottom(0)}, {top()}); }

  REQUANT_LAZY void add_reshape(const port& from, const port& to) const {
    writer_.add_reshape(source.name + "/Reshape", from, to);
  }

  /// `from` in another shape, by way of a Reshape layer if it needs one.
  REQUANT_LAZY port reshaped(const port& from, const shape& extents) const {
    if (from.extents == extents) return from;
    port result = temporary(from.with_extents(extents));
    add_reshape(from, result);
    return result;
  }

  /// Adds a layer that gives output 0 in the shape `extents`.
  REQUANT_LAZY layer& add_in_shape(std::string type, std::vector<port> bottoms, const shape& extents) const {
    if (top().extents == extents) return add(std::move(type), std::move(bottoms), {top()});
    layer& added = add(std::move(type), std::move(bottoms), {temporary(top().with_extents(extents))});
    add_reshape(added.top(), top());
    return added;
  }

  /// The same for a layer that takes input 0 in the shape `taken`.
  REQUANT_LAZY layer& add_in_shapes(std::string type, const shape& taken, const shape& given) const {
    return add_in_shape(std::move(type), {reshaped(bottom(0), taken)}, given);
  }

  /// Writes a body as a subgraph whose inputs are like `inputs`, and returns its name.
  std::string subgraph(const graph& body, const std::vector<port>& inputs) const { return write_body_(body, inputs); }

  /// Says that Compass's layers round in another way than the node's own integer form. Quantizing for Compass replaces
  /// such a node with the exact import of its layers; one that was not replaced is refused.
  void rounds_differently() noexcept { rounds_differently_ = true; }
  bool keeps_bits() const noexcept { return !rounds_differently_; }

 private:
  network_writer& writer_;
  body_writer write_body_;
  std::map<std::size_t, port> own_bottoms_;
  std::map<std::size_t, port> own_tops_;
  bool is_in_floats_ = false;
  bool rounds_differently_ = false;
};

/// Stores a number as `KEY_value`, with its `KEY_type`.
REQUANT_LAZY void set_typed(layer& target, std::string_view key, std::int64_t number, std::string_view type) {
  target.set(text(key, "_value"), number);
  target.set(text(key, "_type"), type);
}

/// Stores M / 2^N as the attributes `PREFIXscale_value` and `PREFIXshift_value`.
REQUANT_LAZY void set_multiplier(layer& target, multiplier scale, std::string_view prefix = "") {
  require(0 <= scale.mantissa && scale.mantissa <= 0xFFFF, "the multiplier ", scale.mantissa, " is not of 16 bits");
  set_typed(target, text(prefix, "scale"), scale.mantissa, scale.mantissa <= 0xFF ? "uint8" : "uint16");
  set_typed(target, text(prefix, "shift"), scale.shift, "int8");
}

}  // namespace requant::detail::compass
