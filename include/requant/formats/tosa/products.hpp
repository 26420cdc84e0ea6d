// Writing convolutions and matrix products: the operator gives the sums, and a RESCALE their codes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/formats/common/integer_layer.hpp>
#include <requant/formats/tosa/windows.hpp>

namespace requant::detail::tosa {

/// Calls `sum(operands, type, count)` for each group of channels of `x`, to get the sums of its `count` filters. They
/// are joined once they are codes, since nothing but RESCALE reads 48 bits.
template <class Sum>
tensor_id by_groups(const node_export& layer, tensor_id x, const integer_layer& given, const shape& filter,
                    std::int64_t groups, const Sum& sum) {
  const auto& make = layer.make;
  const number_type type = sum_type_of(layer.input(0));
  const std::size_t last = make.dims(x).size() - 1;
  const std::int64_t channels = make.dims(x).back() / groups;
  const std::int64_t filters = std::ssize(given.bias) / groups;
  const std::vector<std::int64_t> weights = to_vector<std::int64_t>(given.weights);
  std::vector<tensor_id> parts;
  for (std::int64_t group = 0; group < groups; ++group) {
    const auto share_of = [&]<class T>(const std::vector<T>& all) {
      const std::int64_t count = std::ssize(all) / groups;
      return std::vector<T>(all.begin() + group * count, all.begin() + (group + 1) * count);
    };
    const tensor_id sums =
        sum({make.slice(x, last, group * channels, channels),
             make.constant(share_of(weights), number_type::int8, filter), make.list(share_of(given.bias), type),
             make.list({zero_point_of(layer.input(0))}, make.type(x)), make.list({0}, number_type::int8)},
            type, filters);
    parts.push_back(layer.codes_from(sums, share_of(given.scales), share_of(given.reaches), layer.as<layer_clamp>()));
  }
  return make.concat(parts, last);
}

/// `filter` is [O, kernel..., C / groups], with as many axes as `x`.
REQUANT_LAZY tensor_id convolve(const node_export& layer, tensor_id x, shape filter, const window& space) {
  const auto& make = layer.make;
  integer_layer given = integer_layer::of(layer);
  const laid_window laid = laid_window::over(make, x, space);
  std::int64_t groups = make.dims(x).back() / filter.back();
  opcode code = filter.size() == 4 ? opcode::conv2d : opcode::conv3d;
  if (code == opcode::conv2d && groups > 1 && filter.back() == 1) {
    code = opcode::depthwise_conv2d;
    given.weights = transposed(reshaped(given.weights, filter), {1, 2, 3, 0});
    filter = {filter[1], filter[2], groups, filter[0] / groups};
    groups = 1;
  }
  filter.front() /= groups;
  const auto sum = [&](const std::vector<tensor_id>& operands, number_type type, std::int64_t filters) {
    return make.emit(code, operands, type, laid.result(make, filters),
                     {laid.pads, laid.strides, laid.dilations, /*local_bound*/ false, static_cast<std::int32_t>(type)});
  };
  return by_groups(layer, laid.x, given, filter, groups, sum);
}

REQUANT_LAZY void write_conv(const node_export& layer) {
  const shape& filter = layer.extents(1);
  const window space =
      layer.as<window_attributes>().place(layer.extents(0), {filter.begin() + 1, filter.end() - 1}).space;
  const bool has_depth = space.depth.input > 1 || space.depth.output > 1 || space.depth.kernel > 1;
  const tensor_id x = layer.make.reshape(layer.in(0), as_image(layer.extents(0), has_depth));
  layer.give(convolve(layer, x, as_image(filter, has_depth), space));
}

/// The rows are the pixels of an image, which keeps its height and width if it has them.
REQUANT_LAZY void write_linear(const node_export& layer) {
  const shape& given = layer.extents(0);
  const std::int64_t width = given.size() > 1 ? given.end()[-2] : 1;
  const std::int64_t height = count_of(given) / width / given.back();
  const auto axis = [](std::int64_t extent) {
    return window_axis{static_cast<std::size_t>(extent), static_cast<std::size_t>(extent)};
  };
  const tensor_id x = layer.make.reshape(layer.in(0), {1, height, width, given.back()});
  layer.give(convolve(layer, x, {layer.extents(1).front(), 1, 1, given.back()},
                      {.height = axis(height), .width = axis(width)}));
}

/// `out_pad` is negative where the result is cropped.
REQUANT_LAZY void write_conv_transpose(const node_export& layer) {
  const auto& make = layer.make;
  const auto op = layer.as<ops::conv_transpose>();
  const shape& given = layer.extents(1);
  const auto axes = op.growth.axes(op.attributes.window, layer.extents(0), {given.begin() + 1, given.end() - 1});
  shape filter = as_image(given);
  shape result = as_image(layer.result_shape());
  shape pads;
  shape strides;
  for (const transposed_axis& axis : std::span(axes).subspan(1)) {
    require(axis.dilation == 1, "it is dilated");
    const std::int64_t behind = axis.output + axis.padding - (axis.input - 1) * axis.stride - axis.kernel;
    require(std::max(axis.padding, -behind) < axis.kernel, "it crops as much as its kernel");
    require(std::max({axis.kernel, axis.stride, behind}) <= level::max_window, "its kernel, stride or padding is past ",
            level::max_window);
    pads.insert(pads.end(), {-axis.padding, behind});
    strides.push_back(axis.stride);
  }
  filter.front() /= op.attributes.group;
  const auto sum = [&](const std::vector<tensor_id>& operands, number_type type, std::int64_t filters) {
    result.back() = filters;
    return make.emit(opcode::transpose_conv2d, operands, type, result,
                     {pads, strides, /*local_bound*/ false, static_cast<std::int32_t>(type)});
  };
  const tensor_id x = make.reshape(layer.in(0), as_image(layer.extents(0)));
  layer.give(by_groups(layer, x, integer_layer::of(layer), filter, op.attributes.group, sum));
}

/// MATMUL has one axis of batches, and does not broadcast.
REQUANT_LAZY void write_matmul(const node_export& product) {
  const auto& make = product.make;
  const auto op = product.as<ops::matmul>();
  const encoding a = encoding_of(product.input(0));
  const encoding b = encoding_of(product.input(1));
  require(product.input(0).type == product.input(1).type, "its operands differ in width");
  shape left = with_rank(product.extents(0), 2);
  const shape right = with_rank(product.extents(1), 2);
  if (count_of({right.begin(), right.end() - 2}) == 1) left = {count_of(left) / left.back(), left.back()};
  const shape batch = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  const auto matrices = [&](std::size_t index, const shape& extents) {
    shape all = batch;
    all.insert(all.end(), extents.end() - 2, extents.end());
    const tensor_id x = product.in(index);
    const tensor_id spread = count_of(all) == count_of(extents) ? x : make.tile(make.reshape(x, extents), all);
    return make.reshape(spread, {count_of(batch), extents.end()[-2], extents.back()});
  };
  const tensor_id rows = matrices(0, left);
  tensor_id columns = matrices(1, right);
  if (op.transpose_b || product.extents(1).size() == 1) columns = make.transpose(columns, {0, 2, 1});

  const auto zero = [&](std::size_t index) {
    return make.list({zero_point_of(product.input(index))}, make.type(rows));
  };
  const tensor_id sums = make.emit(opcode::matmul, {rows, columns, zero(0), zero(1)}, sum_type_of(product.input(0)),
                                   {count_of(batch), make.dims(rows)[1], make.dims(columns)[2]});
  const arithmetic_rules rules = rules_of(product.model.arithmetic, std::max(a.codes.bits(), b.codes.bits()));
  const double ratio = double{a.map.scale} * b.map.scale * op.alpha / encoding_of(product.output()).map.scale;
  product.give(product.codes_from(sums, {rules.from_ratio(ratio)}, {left.back() * reach_of(a) * reach_of(b)}));
}

REQUANT_LAZY rule_table<node_writer> product_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::conv::name, write_conv<>},
      {ops::conv_transpose::name, write_conv_transpose<>},
      {each_of<ops::linear, ops::fully_connected>, write_linear<>},
      {ops::matmul::name, write_matmul<>},
  };
  return rules;
}

}  // namespace requant::detail::tosa
