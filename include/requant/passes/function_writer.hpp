// Writing a function that was recognised as the operators that compute it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/passes/probed_function.hpp>

namespace requant::detail {

class function_writer {
 public:
  /// `end` gives the function of `x`, and then applies its fused clamp, if it has one.
  function_writer(graph_editor& edit, value_id x, node& end) : edit_(edit), end_(end), latest_(x) {}

  REQUANT_LAZY void write(const known_function& function) {
    if (function.is_normalisation()) {
      write_normalisation(function);
    } else {
      const std::int64_t axis = std::ranges::find(function.axes, true) - function.axes.begin();
      const bool is_softmax = function.is == known_function::kind::softmax;
      append(is_softmax ? ops::softmax::name : ops::log_softmax::name, {}, {{"axis", axis}});
    }
    if (is_clamped(end_)) append(ops::clip::name, {}, to_attributes(end_.as<layer_clamp>()));

    const node last = *edit_.producer(latest_);
    edit_.replace(end_, last.op, last.inputs, last.attributes);
  }

 private:
  REQUANT_LAZY void append(std::string_view op, std::vector<tensor> constants, attribute_map attributes = {}) {
    std::vector<value_id> operands{latest_};
    for (tensor& contents : constants) {
      operands.push_back(edit_.add_constant(text(end_.name, ":operand", operands.size()), std::move(contents)));
    }
    value result{.name = text(edit_[end_.outputs[0]].name, ":", op, ++appended_)};
    latest_ = edit_.add_node(op, std::move(operands), std::move(attributes), std::move(result));
  }

  REQUANT_LAZY void transpose(const shape& order) {
    if (!std::ranges::is_sorted(order)) append(ops::transpose::name, {}, {{"perm", order}});
  }

  /// A mean over all axes but the first and one other is that of an instance normalisation, whose operator takes that
  /// other axis last. The rest take their own axes last.
  REQUANT_LAZY void write_normalisation(const known_function& function) {
    shape others;
    shape own;
    for (std::int64_t axis = 0; axis < std::ssize(function.axes); ++axis) {
      (function.axes[axis] ? own : others).push_back(axis);
    }
    const bool subtracts_mean = function.is == known_function::kind::standardise;
    const shape extents = edit_[latest_].extents.value_or(shape(function.axes.size(), dynamic_extent));
    const auto varies_only_along = [&](const shape& axes) {
      return std::ranges::all_of(std::array{&function.gain, &function.offset}, [&](const tensor* parameter) {
        shape rest = parameter->extents();
        std::ranges::for_each(axes, [&](std::int64_t axis) { rest[axis] = 1; });
        return element_count(rest) == 1;
      });
    };
    const bool is_instance = subtracts_mean && others.size() == 2 && others[0] == 0 && extents[others[1]] > 0 &&
                             varies_only_along({others[1]}) && (own.size() > 1 || !varies_only_along(own));
    const bool takes_parameters = is_instance || varies_only_along(own);

    shape order = others;
    order.insert(is_instance ? order.begin() + 1 : order.end(), own.begin(), own.end());
    const std::size_t parameter_rank = is_instance ? 1 : own.size();
    const auto parameter = [&](const tensor& whole) {
      const tensor moved = transposed(whole, order);
      return reshaped(
          moved, shape(moved.extents().end() - static_cast<std::ptrdiff_t>(parameter_rank), moved.extents().end()));
    };
    const bool has_offset = function.offset != tensor(dtype::float32, function.offset.extents());
    std::vector<tensor> parameters{takes_parameters ? parameter(function.gain) : vector_tensor<float>({1})};
    if (takes_parameters && has_offset) parameters.push_back(parameter(function.offset));

    transpose(order);
    const auto epsilon = static_cast<float>(function.epsilon);
    if (is_instance) {
      append(ops::group_normalization::name, parameters, {{"num_groups", extents[others[1]]}, {"epsilon", epsilon}});
    } else {
      append(subtracts_mean ? ops::layer_normalization::name : ops::rms_normalization::name, parameters,
             {{"axis", -static_cast<std::int64_t>(own.size())}, {"epsilon", epsilon}});
    }
    transpose(inverse_permutation(order));
    if (!takes_parameters) append(ops::mul::name, {function.gain});
    if (!takes_parameters && has_offset) append(ops::add::name, {function.offset});
  }

  graph_editor& edit_;
  node& end_;
  value_id latest_;
  int appended_ = 0;
};

}  // namespace requant::detail
