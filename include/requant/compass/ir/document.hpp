// A Compass model as its two files describe it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/element_format.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail::compass {

/// A tensor that joins layers. A code q stands for (q + zp) / scale: the reciprocal and the negative of an `affine`.
struct port {
  std::string name{};
  element_format format{};
  shape extents{};
  float scale = 1;
  std::int64_t zp = 0;
  code_range codes{};                      ///< what an integer tensor is clamped to
  std::optional<real_range> calibrated{};  ///< the range that a float tensor may come with

  std::size_t rank() const noexcept { return extents.size(); }
  bool is_float() const noexcept { return format.is_float(); }

  /// Indices, counts and truth values are not.
  bool is_scaled() const noexcept { return !is_float() && (scale != 1 || zp != 0); }

  quantization quantized() const { return {{affine{1 / scale, static_cast<std::int32_t>(-zp)}}, codes}; }

  /// The same kind of tensor in another shape.
  REQUANT_LAZY port with_extents(shape other) const {
    port result = *this;
    result.extents = std::move(other);
    return result;
  }
};

struct stored_constant {
  element_format format;
  shared_tensor contents;
};

/// Its `fields` are the operator's attributes.
struct layer : fields {
  std::int64_t id = 0;
  std::string name;
  std::string type;
  std::vector<port> bottoms;
  std::vector<port> tops;
  std::map<std::string, stored_constant, std::less<>> constants;

  /// What the multiplier of an integer MatMul holds beside the scales. The files do not have it.
  float folded_factor = 1;

  REQUANT_LAZY const port& bottom(std::size_t index) const {
    require(index < bottoms.size(), "input ", index, " is missing");
    return bottoms[index];
  }

  REQUANT_LAZY const port& top(std::size_t index = 0) const {
    require(index < tops.size(), "output ", index, " is missing");
    return tops[index];
  }

  REQUANT_LAZY bool is_input() const { return spelling::same(type, "Input"); }

  /// Whether it is a convolution or a FullyConnected.
  REQUANT_LAZY bool is_weighted() const {
    constexpr std::array types{"Convolution",     "Convolution3D", "ConvTranspose",
                               "ConvTranspose3D", "DepthwiseConv", "FullyConnected"};
    return std::ranges::any_of(types, [&](const char* each) { return spelling::same(type, each); });
  }

  bool has_constant(std::string_view key) const { return constants.contains(key); }

  REQUANT_LAZY const stored_constant& stored(std::string_view key) const {
    const auto found = constants.find(key);
    require(found != constants.end(), "the constant '", key, "' is missing");
    return found->second;
  }

  REQUANT_LAZY const tensor& constant(std::string_view key) const { return *stored(key).contents; }

  /// Whether there is a constant `key`, or an attribute `key` or `key_value`: a parameter may be stored in any of them.
  bool has_numbers(std::string_view key) const { return has_constant(key) || has(key) || has(text(key, "_value")); }

  REQUANT_LAZY std::vector<std::int64_t> numbers(std::string_view key) const {
    if (!has_constant(key)) return integers(has(key) ? std::string(key) : text(key, "_value"));
    require(!stored(key).format.is_float(), "the constant '", key, "' must hold integers");
    return to_vector<std::int64_t>(constant(key));
  }

  REQUANT_LAZY void set_constant(std::string_view key, tensor contents) {
    const element_format format = format_of(contents.type());
    set_constant(key, std::move(contents), format);
  }

  REQUANT_LAZY void set_constant(std::string_view key, tensor contents, const element_format& format) {
    if (contents.type() != format.storage) contents = converted(contents, format.storage);
    constants[std::string(key)] = {format, share(std::move(contents))};
  }

  /// Whether it computes in floating point even in a quantized model.
  REQUANT_LAZY bool is_float() const {
    const auto is_float_constant = [](const auto& named) {
      return named.second.format.is_float() && (named.first == "weights" || named.first == "biases");
    };
    return flag("unquantifiable", false) || std::ranges::any_of(bottoms, &port::is_float) ||
           std::ranges::any_of(tops, &port::is_float) || std::ranges::any_of(constants, is_float_constant);
  }
};

REQUANT_LAZY std::string describe(const layer& subject) {
  return text("layer '", subject.name, "' (", subject.type, ")");
}

/// The main graph or a subgraph.
struct network {
  std::string name;
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  std::deque<layer> layers{};          ///< each after those whose tops it reads
  std::vector<std::string> symbols{};  ///< those that the layers' `ds_` expressions use
};

struct document {
  network main{};
  std::map<std::string, network, std::less<>> subgraphs{};
  bool is_quantized = false;
};

/// Calls `action` on each layer of the main graph, then on those of the subgraphs.
template <class Document, class Action>
void for_each_layer(Document& model, const Action& action) {
  std::ranges::for_each(model.main.layers, action);
  for (auto& named : model.subgraphs) {
    std::ranges::for_each(named.second.layers, action);
  }
}

}  // namespace requant::detail::compass
