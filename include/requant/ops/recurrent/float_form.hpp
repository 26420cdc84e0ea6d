// The parts of a recurrent layer that computes in floats.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <requant/graph/shared_function.hpp>
#include <requant/kernels/table/gates.hpp>
#include <requant/ops/linear/float_product.hpp>
#include <requant/ops/recurrent/sequence.hpp>

namespace requant::detail {

/// `Context` is always `plan_context`; as a parameter, it keeps the kernels from compiling until a layer is registered.
template <class Context>
struct float_recurrence {
  using number = float;

  Context& context;
  const recurrent_layer& layer;

  recurrent_parts<float>::input_product input_product(const weight_rows& rows) const {
    return [product = packed(rows, layer.steps * layer.batch)](const frame& run, std::span<float> gates) {
      run.parallel_for(product.kernel.tasks, [&](std::size_t task, std::size_t worker) {
        product.kernel.run(task, run.input<float>(recurrent_input::x), *product.weights, gates,
                           run.get(product.area, worker));
      });
    };
  }

  cell_parts<float>::state_product state_product(const weight_rows& rows) const {
    return [product = packed(rows, 1), count = rows.count](const frame& run, std::size_t worker,
                                                           std::span<const float> h, float* y) {
      product.kernel.run(h, *product.weights, {y, count}, run.get(product.area, worker));
    };
  }

  shared_function<void(std::span<float>)> activation(std::size_t index) const {
    const gate_activation function = layer.activations[index];
    const auto& section = kernels_for<gate_kernels>(context.instruction_set());
    if (function.kind == gate_activation::function::sigmoid) return section.float_sigmoid;
    if (function.kind == gate_activation::function::tanh) return section.float_tanh;
    return [function](std::span<float> values) {
      std::ranges::transform(values, values.begin(), [&](float value) { return static_cast<float>(function(value)); });
    };
  }

  recurrent_parts<float>::reader reader(std::size_t index) const {
    return [index](const frame& run, std::size_t first, std::span<float> state) {
      std::ranges::copy(run.input<float>(index).subspan(first, state.size()), state.begin());
    };
  }

  recurrent_parts<float>::writer writer(std::size_t index) const {
    return [index](const frame& run, std::size_t first, std::span<const float> state) {
      std::ranges::copy(state, run.output<float>(index).subspan(first).begin());
    };
  }

 private:
  struct packed_product {
    float_layer kernel;
    std::shared_ptr<const std::vector<float>> weights;
    scratch<float> area;
  };

  packed_product packed(const weight_rows& rows, std::size_t vectors) const {
    const std::size_t depth = layer.depth_of(rows);
    const auto geometry = convolution_shape::matrix_product(vectors, depth, rows.count);
    const float_layer kernel = float_kernel_for(context, geometry);
    const tensor& stored = context.constant(rows.input);
    const std::vector<float> bias = biases_of(context, layer, rows);
    const auto pack = [&] {
      const std::vector<float> all = to_vector<float>(stored);
      std::vector<float> weights(kernel.packed_size);
      kernel.pack(std::span(all).subspan(layer.first_weight(rows), rows.count * depth), bias, weights);
      return weights;
    };
    return {kernel, context.memoize(packing_key(rows, vectors), pack),
            context.template reserve_per_worker<float>(kernel.scratch_size)};
  }
};

}  // namespace requant::detail
