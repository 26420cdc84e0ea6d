// Appending builtin operators to a file: the ones that many rules need.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/file_graph.hpp>
#include <requant/formats/tflite/export/types.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::tflite::writing {

/// The options of ADD, SUB, MUL or DIV, and none for any other operator.
REQUANT_LAZY file_options arithmetic_options(builtin code, activation_kind fused = activation_kind::none) {
  switch (code) {
    case builtin::add:
      return file_options{add_options::type}
          .set(add_options::activation, fused)
          .set(add_options::pot_scale_int16, false);
    case builtin::sub:
      return file_options{sub_options::type}
          .set(sub_options::activation, fused)
          .set(sub_options::pot_scale_int16, false);
    case builtin::mul: return file_options{mul_options::type}.set(mul_options::activation, fused);
    case builtin::div: return file_options{div_options::type}.set(div_options::activation, fused);
    default: return {};
  }
}

/// A clamp, as an activation that an operator fuses, or else as bounds that are left to apply: codes, or floats.
struct output_clamp {
  activation_kind fused = activation_kind::none;
  std::optional<double> least{};
  std::optional<double> most{};

  /// Leaves all of it to apply. Codes are also held to the range that `y` declares.
  REQUANT_LAZY static output_clamp unfused(const value& y, layer_clamp bounds = {}) {
    output_clamp left;
    if (!y.quantized) {
      if (std::isfinite(bounds.min)) left.least = bounds.min;
      if (std::isfinite(bounds.max)) left.most = bounds.max;
      return left;
    }
    const std::int64_t least = map_of(y).quantize(bounds.min, y.quantized->codes);
    const std::int64_t most = map_of(y).quantize(bounds.max, y.quantized->codes);
    if (least > codes_of_type(y).min) left.least = static_cast<double>(least);
    if (most < codes_of_type(y).max) left.most = static_cast<double>(most);
    return left;
  }

  REQUANT_LAZY static output_clamp of(const value& y, layer_clamp bounds) {
    const output_clamp wanted = unfused(y, bounds);
    if (!wanted.least && !wanted.most) return wanted;
    const auto gives = [&](layer_clamp activation) {
      const output_clamp got = y.quantized ? on_codes(y, activation) : unfused(y, activation);
      return got.least == wanted.least && got.most == wanted.most;
    };
    if (gives({.min = 0})) return {activation_kind::relu};
    if (gives({0, 6})) return {activation_kind::relu6};
    return gives({-1, 1}) ? output_clamp{activation_kind::relu_n1_to_1} : wanted;
  }

 private:
  /// LiteRT divides a bound by the scale in float, and rounds ties away from zero.
  REQUANT_LAZY static output_clamp on_codes(const value& y, layer_clamp activation) {
    const auto code = [map = map_of(y)](float bound) { return double{std::round(bound / map.scale)} + map.zero_point; };
    output_clamp left;
    if (code(activation.min) > static_cast<double>(codes_of_type(y).min)) left.least = code(activation.min);
    if (code(activation.max) < static_cast<double>(codes_of_type(y).max)) left.most = code(activation.max);
    return left;
  }
};

/// New tensors are named after the node that they are made for.
REQUANT_LAZY class file_builder {
 public:
  file_builder(file_graph& part, std::string name) : part_(part), name_(std::move(name)) {}

  const file_tensor& operator[](tensor_id id) const { return part_[id]; }
  const shape& dims(tensor_id id) const { return part_[id].dims(); }

  /// A description of a new tensor with the codes of `model`.
  value like(const value& model, shape extents) const {
    return {name_, model.type, std::move(extents), model.quantized};
  }
  value like(tensor_id model, shape extents) const { return like(part_[model], std::move(extents)); }
  value like(tensor_id model) const { return like(model, dims(model)); }

  tensor_id constant(tensor contents, std::optional<quantization> quantized = {}) const {
    const shared_tensor shared = share(std::move(contents));
    return part_.add({name_ + ":constant", shared->type(), shared->extents(), std::move(quantized), shared});
  }

  tensor_id integers(const shape& numbers) const { return constant(converted(vector_tensor(numbers), dtype::int32)); }

  /// One element with the type and the scale of `model`, as it is stored.
  tensor_id element(double stored, const value& model) const {
    return constant(converted(vector_tensor(std::vector{stored}), model.type), model.quantized);
  }

  tensor_id emit(builtin code, std::vector<tensor_id> inputs, value result, file_options options = {}) const {
    const tensor_id id = part_.add(std::move(result));
    part_.operators.push_back({code, std::move(inputs), {id}, std::move(options)});
    return id;
  }

  tensor_id unary(builtin code, tensor_id x) const { return emit(code, {x}, like(x)); }

  /// The result has the codes of `a`.
  tensor_id binary(builtin code, tensor_id a, tensor_id b) const {
    return emit(code, {a, b}, like(a, broadcast(dims(a), dims(b))), arithmetic_options(code));
  }

  /// The same with one stored element, which broadcasts to any rank.
  tensor_id with_number(builtin code, tensor_id x, double stored) const {
    const tensor_id number = constant(converted(scalar_tensor(stored), part_[x].type), part_[x].quantized);
    return binary(code, x, number);
  }

  tensor_id clamp(tensor_id x, const output_clamp& left) const {
    if (left.least) x = with_number(builtin::maximum, x, *left.least);
    return left.most ? with_number(builtin::minimum, x, *left.most) : x;
  }

  /// A RESHAPE even where nothing changes.
  tensor_id copy(tensor_id x, const shape& extents) const {
    const tensor_id source = part_[x].view_of == no_tensor ? x : part_[x].view_of;
    // A shape with no axes would be a constant with no elements, so there the options stand for it.
    std::vector inputs{source};
    if (!extents.empty()) inputs.push_back(integers(extents));
    const tensor_id y = emit(builtin::reshape, inputs, like(x, extents),
                             extents.empty() ? file_options{reshape_options::type} : file_options{});
    part_[y].view_of = source;
    return y;
  }

  /// Reads through an earlier RESHAPE.
  tensor_id reshape(tensor_id x, const shape& extents) const {
    const file_tensor& given = part_[x];
    if (given.dims() == extents) return x;
    if (given.constant) return constant(reshaped(*given.constant, extents), given.quantized);
    return given.view_of != no_tensor && dims(given.view_of) == extents ? given.view_of : copy(x, extents);
  }

  /// A RESHAPE if no byte moves. Above four axes, neighbours that stay together are merged.
  tensor_id transpose(tensor_id x, const shape& order) const {
    const shape result = permuted(dims(x), order);
    const auto [extents, moves] = fewest_axes(dims(x), order);
    if (moves.size() <= 1) return reshape(x, result);
    if (order.size() <= 4) return emit(builtin::transpose, {x, integers(order)}, like(x, result));
    require(moves.size() <= 6, "it moves more than six axes");
    const tensor_id merged = reshape(x, extents);
    return reshape(emit(builtin::transpose, {merged, integers(moves)}, like(x, permuted(extents, moves))), result);
  }

  /// `counts` indices of each axis from `starts`, a positive stride apart.
  tensor_id slice(tensor_id x, const shape& starts, const shape& counts, shape strides = {}) const {
    if (counts == dims(x)) return x;
    require(counts.size() <= 5, "it slices more than five axes");
    strides.resize(counts.size(), 1);
    if (std::ranges::count(strides, 1) == std::ssize(strides)) {
      return emit(builtin::slice, {x, integers(starts), integers(counts)}, like(x, counts));
    }
    shape ends;
    for (std::size_t axis = 0; axis < counts.size(); ++axis) {
      ends.push_back(starts[axis] + (counts[axis] - 1) * strides[axis] + 1);
    }
    return emit(builtin::strided_slice, {x, integers(starts), integers(ends), integers(strides)}, like(x, counts),
                {strided_slice_options::type});
  }

  tensor_id part_of(tensor_id x, std::size_t axis, std::int64_t start, std::int64_t count) const {
    shape starts(dims(x).size());
    shape counts = dims(x);
    starts[axis] = start;
    counts[axis] = count;
    return slice(x, starts, counts);
  }

  /// TFLite Micro joins at most ten tensors at a time.
  tensor_id concat(std::vector<tensor_id> parts, std::size_t axis) const {
    constexpr std::ptrdiff_t most_parts = 10;
    while (parts.size() > 1) {
      std::vector<tensor_id> joined;
      for (auto first = parts.begin(); first != parts.end();) {
        const auto last = first + std::min(most_parts, parts.end() - first);
        joined.push_back(join({first, last}, axis));
        first = last;
      }
      parts = std::move(joined);
    }
    return parts.front();
  }

  tensor_id gather(tensor_id x, tensor_id indices, std::size_t axis) const {
    shape extents = dims(x);
    const auto place = extents.erase(extents.begin() + static_cast<std::ptrdiff_t>(axis));
    extents.insert(place, dims(indices).begin(), dims(indices).end());
    return emit(builtin::gather, {x, indices}, like(x, extents),
                file_options{gather_options::type}.set(gather_options::axis, axis));
  }

  /// `stored` is the element to pad with, and by default the one that stands for zero.
  tensor_id pad(tensor_id x, const shape& before, const shape& after, std::optional<double> stored = {}) const {
    auto [amounts, result] = padding(x, before, after);
    if (result.extents == dims(x)) return x;
    if (!stored || *stored == (part_[x].quantized ? map_of(part_[x]).zero_point : 0)) {
      return emit(builtin::pad, {x, amounts}, std::move(result));
    }
    return emit(builtin::padv2, {x, amounts, element(*stored, part_[x])}, std::move(result));
  }

  tensor_id reflect(tensor_id x, const shape& before, const shape& after) const {
    auto [amounts, result] = padding(x, before, after);
    return emit(builtin::mirror_pad, {x, amounts}, std::move(result),
                file_options{mirror_pad_options::type}.set(mirror_pad_options::mode, mirror_mode::reflect));
  }

  tensor_id cast(tensor_id x, dtype type) const { return emit(builtin::cast, {x}, {name_, type, dims(x)}); }

 private:
  tensor_id join(const std::vector<tensor_id>& parts, std::size_t axis) const {
    if (parts.size() == 1) return parts.front();
    shape extents = dims(parts.front());
    extents[axis] = 0;
    for (const tensor_id id : parts) {
      extents[axis] += dims(id)[axis];
    }
    return emit(builtin::concatenation, parts, like(parts.front(), extents),
                file_options{concatenation_options::type}.set(concatenation_options::axis, axis));
  }

  std::pair<tensor_id, value> padding(tensor_id x, const shape& before, const shape& after) const {
    require(before.size() <= 5, "it pads more than five axes");
    shape amounts;
    shape extents = dims(x);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      amounts.insert(amounts.end(), {before[axis], after[axis]});
      extents[axis] += before[axis] + after[axis];
    }
    return {constant(converted(tensor({std::ssize(extents), 2}, amounts), dtype::int32)), like(x, extents)};
  }

  /// The extents and the order of the same transposition without axes of extent 1, and with neighbours merged.
  static std::pair<shape, shape> fewest_axes(shape extents, shape order) {
    for (std::size_t i = order.size(); i-- > 0;) {
      const std::int64_t axis = order[i];
      const bool follows = i > 0 && order[i - 1] == axis - 1;
      const auto extent = extents.begin() + axis;
      if (!follows && *extent != 1) continue;
      if (follows) *std::prev(extent) *= *extent;
      extents.erase(extent);
      order.erase(order.begin() + static_cast<std::ptrdiff_t>(i));
      std::ranges::for_each(order, [&](std::int64_t& other) { other -= other > axis ? 1 : 0; });
      i = order.size();  // axes that were apart may be neighbours now
    }
    return {std::move(extents), std::move(order)};
  }

  file_graph& part_;
  std::string name_;
};

}  // namespace requant::detail::tflite::writing
