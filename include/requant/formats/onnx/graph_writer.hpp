// Writing the nodes of one ONNX graph, while keeping track of the layout and the form in which each value exists there.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/symbolic.hpp>
#include <requant/formats/onnx/encode.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/ops/qdq/codes.hpp>

namespace requant::detail::onnx {

/// A constant that is large enough to go into external data, if the model has any.
struct large_constant {
  static constexpr std::size_t least_bytes = std::size_t{1} << 16;

  message<tensor_field> started;
  std::string raw_data;
};

/// What all the graphs of one file share.
struct file_state {
  std::vector<large_constant> large_constants;  ///< they all join the main graph, where bodies can read them too
  name_pool value_names;
  name_pool node_names;
  std::int64_t opset = 21;  ///< the first with 4- and 16-bit codes
};

/// A value is Transpose(the tensor called `name`, `order`). An empty order moves no axis.
struct written_value {
  std::string name;
  shape order{};
};

/// Transpose(Transpose(x, first), second) as one order.
REQUANT_LAZY shape composed(const shape& first, const shape& second) {
  if (first.empty() && second.empty()) return {};
  shape order =
      permuted(first.empty() ? first_axes(second.size()) : first, second.empty() ? first_axes(first.size()) : second);
  return std::ranges::is_sorted(order) ? shape{} : order;
}

/// A Transpose is written only when a value is needed in another layout than it has, so those around channel-last
/// operators cancel. A quantized value is written as its codes; `real` and `set_real` go through DequantizeLinear and
/// QuantizeLinear.
class graph_writer {
 public:
  REQUANT_LAZY graph_writer(const graph& source, file_state& shared, message<graph_field>& target,
                            const registry& operators)
      : model(source),
        file(shared),
        contents(target),
        operators_(operators),
        written_(source.values.size()),
        has_codes_(std::ranges::any_of(source.values, [](const value& held) { return held.quantized.has_value(); })) {}

  const graph& model;
  file_state& file;
  message<graph_field>& contents;

  /// Adds a node with one output, both named after `name`.
  REQUANT_LAZY std::string add(const std::string& name, std::string_view op, const std::vector<std::string>& inputs,
                               const attribute_map& attributes = {}) {
    std::string output = file.value_names.claim(text(name, "/", op));
    contents.add(graph_field::node, encode_node(file.node_names.claim(output), op, inputs, {output}, attributes));
    return output;
  }

  REQUANT_LAZY std::string add_constant(const std::string& name, const tensor& elements) {
    return add_constant(name, elements, data_type_of(elements.type()));
  }

  REQUANT_LAZY std::string cast(const std::string& x, dtype type) {
    return add(x, "Cast", {x}, {{"to", data_type_of(type).number}});
  }

  /// The layout in which a value exists. A constant is written in whatever layout it is asked for.
  const shape& order_of(value_id id) const { return written_[id].order; }

  REQUANT_LAZY std::optional<std::size_t> rank_of(value_id id) const {
    if (!order_of(id).empty()) return order_of(id).size();
    if (const std::optional<shape>& extents = model.values[id].extents) return extents->size();
    if (ranks_.empty()) ranks_ = proved_ranks(model, operators_);
    return ranks_[id];
  }

  /// The tensor t, of codes if the value is quantized, for which the value is Transpose(t, order).
  REQUANT_LAZY std::string stored(value_id id, const shape& order = {}) {
    std::string& name = stored_[{id, order}];
    if (!name.empty()) return name;
    const value& held = model.values[id];
    if (held.constant) return name = add_constant(held.name, laid_out(*held.constant, order));
    const shape perm = composed(order_of(id), inverse_permutation(order));
    return name = perm.empty() ? written_[id].name : add(held.name, "Transpose", {written_[id].name}, {{"perm", perm}});
  }

  /// The same as real numbers.
  REQUANT_LAZY std::string real(value_id id, const shape& order = {}) {
    const value& held = model.values[id];
    if (!held.quantized) return stored(id, order);
    std::string& name = real_[{id, order}];
    if (!name.empty()) return name;
    if (held.constant) return name = real_constant(held, order);
    return name = convert("DequantizeLinear", held, order, stored(id, order), data_type_of(held.quantized->storage()));
  }

  /// `x`, behind a Sum of one operand. ONNX Runtime then does not take the node that reads it for a quantized one.
  REQUANT_LAZY std::string kept_from_fusion(const std::string& x) { return add(x, "Sum", {x}); }

  bool has_codes() const noexcept { return has_codes_; }

  void set_stored(value_id id, written_value place) { written_[id] = std::move(place); }

  /// `is_on_grid` says that the numbers are those of codes of this very value, and so need no clamping.
  REQUANT_LAZY void set_real(value_id id, written_value place, bool is_on_grid = false) {
    const value& held = model.values[id];
    if (held.quantized) {
      const dtype storage = held.quantized->storage();
      require(holds_codes(storage), "ONNX cannot quantize '", held.name, "' to ", storage);
      // QuantizeLinear saturates to the whole type. A range that only lacks the lowest code is close enough.
      if (!is_on_grid && held.quantized->codes.bits() < codes_in(storage).bits()) {
        place.name = clip(place.name, range_of(*held.quantized));
      }
      place.name = convert("QuantizeLinear", held, place.order, place.name, data_type_of(storage));
    }
    set_stored(id, std::move(place));
  }

  /// Infinite bounds are left out.
  REQUANT_LAZY std::string clip(const std::string& x, real_range bounds, dtype type = dtype::float32) {
    const auto bound = [&](float limit) {
      return std::isinf(limit) ? "" : add_constant(x + "/bound", converted(scalar_tensor(limit), type));
    };
    if (bounds.min == 0 && std::isinf(bounds.max)) return add(x, "Relu", {x});
    return add(x, "Clip", {x, bound(bounds.min), bound(bounds.max)});
  }

 private:
  REQUANT_LAZY std::string add_constant(const std::string& name, const tensor& elements, const data_type& type) {
    std::string unique = file.value_names.claim(name);
    if (elements.bytes().size() < large_constant::least_bytes) {
      contents.add(graph_field::initializer, encode_tensor(unique, elements, type));
    } else {
      file.large_constants.push_back({start_tensor(unique, elements.extents(), type), raw_data_of(elements, type)});
    }
    return unique;
  }

  REQUANT_LAZY static tensor laid_out(const tensor& elements, const shape& order) {
    if (order.empty() || elements.rank() == 0) return elements;
    return transposed(reshaped(elements, with_rank(elements.extents(), order.size())), inverse_permutation(order));
  }

  /// ONNX has no codes wider than int32, and no zero point for those, so such constants are written as floats.
  REQUANT_LAZY std::string real_constant(const value& held, const shape& order) {
    const quantization& quantized = *held.quantized;
    const dtype storage = quantized.storage();
    const bool is_centred = std::ranges::all_of(quantized.maps, [](const affine& map) { return map.zero_point == 0; });
    if (storage == dtype::int64 || (storage == dtype::int32 && !is_centred)) {
      return add_constant(held.name, laid_out(dequantize_tensor(*held.constant, quantized), order));
    }
    const data_type& type =
        quantized.codes.bits() <= 4 ? four_bit_type(quantized.codes.is_signed()) : data_type_of(storage);
    return convert("DequantizeLinear", held, order, add_constant(held.name, laid_out(*held.constant, order), type),
                   type);
  }

  /// Adds a QuantizeLinear or DequantizeLinear of `x`, with the scales of `held` as they lie in the layout `order`.
  REQUANT_LAZY std::string convert(std::string_view op, const value& held, const shape& order, const std::string& x,
                                   const data_type& type) {
    const quantization& quantized = *held.quantized;
    attribute_map attributes;
    shape extents;
    if (!quantized.is_per_tensor()) {
      require(held.extents.has_value(), "the shape of '", held.name, "' is not known");
      const std::size_t axis = resolve_axis(quantized.block_size > 0 ? -1 : quantized.axis, held.extents->size());
      attributes["axis"] =
          order.empty() ? static_cast<std::int64_t>(axis) : order.at(axis + order.size() - held.extents->size());
      extents = {std::ssize(quantized.maps)};
    }
    if (!quantized.is_per_tensor() && quantized.block_size > 0) {
      attributes["block_size"] = quantized.block_size;
      extents = *held.extents;
      extents.back() = ceil_div(extents.back(), quantized.block_size);
    }
    std::vector<float> scales;
    std::vector<std::int32_t> zero_points;
    for (const affine& map : quantized.maps) {
      require(size_of(type.held_as) > 2 || codes_in(type.held_as).contains(map.zero_point), "the zero point of '",
              held.name, "' is not one of its codes");
      scales.push_back(map.scale);
      zero_points.push_back(map.zero_point);
    }
    const shape layout = quantized.block_size > 0 ? order : shape{};
    std::vector<std::string>& parameters = parameters_[{&held, layout}];
    if (parameters.empty()) {
      parameters = {add_constant(held.name + "/scale", laid_out({extents, scales}, layout)),
                    add_constant(held.name + "/zero_point",
                                 converted(laid_out({extents, zero_points}, layout), type.held_as), type)};
    }
    return add(held.name, op, {x, parameters[0], parameters[1]}, attributes);
  }

  const registry& operators_;
  std::vector<written_value> written_;
  bool has_codes_;
  mutable std::vector<std::optional<std::size_t>> ranks_;  ///< for a graph that no guessed input size fits
  std::map<std::pair<value_id, shape>, std::string> stored_;
  std::map<std::pair<value_id, shape>, std::string> real_;
  std::map<std::pair<const value*, shape>, std::vector<std::string>> parameters_;
};

}  // namespace requant::detail::onnx
