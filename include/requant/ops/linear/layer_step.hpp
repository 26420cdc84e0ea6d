// Plans a weighted layer: packs its filter for a kernel, and spreads the kernel's tasks over the threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <requant/graph/aligned_buffer.hpp>
#include <requant/graph/operator.hpp>
#include <requant/graph/shared_function.hpp>
#include <requant/kernels/table/dense.hpp>
#include <requant/ops/linear/filter.hpp>
#include <requant/ops/linear/float_product.hpp>

namespace requant::detail {

struct layer_request {
  convolution_shape geometry;
  layer_clamp clamp;
  function_ref<filter()> read;  ///< not called if an earlier plan has packed the filter
  bool writes_output = true;    ///< whether y will be output 0, so that elementwise nodes can be fused in
};

/// Computes a layer from `x`, whose elements are like those of input 0, into `y`.
using layer_step = shared_function<void(const frame&, std::span<const std::byte> x, std::span<std::byte> y)>;

REQUANT_LAZY std::string memo_key(const convolution_shape& geometry) {
  std::string key = text(geometry.batch, " ", geometry.input_channels, " ", geometry.output_channels);
  for (const window_axis& axis : {geometry.space.depth, geometry.space.height, geometry.space.width}) {
    key += text(" ", axis.input, " ", axis.output, " ", axis.kernel, " ", axis.padding);
  }
  return key;
}

REQUANT_LAZY void finish_region(const frame& run, const dense::output_region& region, std::size_t channels) {
  if (region.columns == channels) return run.finish_block(region.first_row * channels, region.rows * channels);
  for (std::size_t row = region.first_row; row < region.first_row + region.rows; ++row) {
    run.finish_block(row * channels + region.first_column, region.columns);
  }
}

/// Whether an integer layer's output is its sums.
REQUANT_LAZY bool keeps_sums(const plan_context& context) { return context.output(0).type == dtype::int64; }

REQUANT_LAZY void copy_sums(const dense::sum_block& block, std::size_t channels, std::span<std::int64_t> y) noexcept {
  const dense::output_region& region = block.region;
  for (std::size_t row = 0; row < region.rows; ++row) {
    std::int64_t* target = &y[(region.first_row + row) * channels + region.first_column];
    for (std::size_t column = 0; column < region.columns; ++column) {
      target[column] = block.at(row, column);
    }
  }
}

/// What rescaling and storing one sum is worth, in multiply-adds.
inline constexpr std::size_t output_cost = 16;

/// A layer with few pixels waits for its weights.
REQUANT_LAZY double cost_of(const convolution_shape& geometry) {
  constexpr double weight_cost = 3;
  const double terms = static_cast<double>(geometry.terms()) * (geometry.is_depthwise() ? 3 : 1);
  return static_cast<double>(geometry.output_size()) * (terms + output_cost) +
         weight_cost * static_cast<double>(geometry.weight_size());
}

/// Work that is worth only one thread stays on the caller's.
REQUANT_LAZY void share_tasks(const frame& run, std::size_t tasks, std::size_t threads, executor::task_function work) {
  if (threads > 1) return run.parallel_for(tasks, work);
  for (std::size_t task = 0; task < tasks; ++task) {
    work(task, 0);
  }
}

REQUANT_LAZY layer_step plan_float_layer(plan_context& context, const layer_request& request) {
  const float_layer kernel = float_kernel_for(context, request.geometry, {request.clamp.min, request.clamp.max});
  const auto packed = context.memoize(text("float ", kernel.packed_size, " ", request.geometry.terms()), [&] {
    const filter given = request.read();
    aligned_buffer memory(kernel.packed_size * sizeof(float));
    kernel.pack(given.weights->values<float>(), given.bias ? given.bias->values<float>() : std::span<const float>{},
                {reinterpret_cast<float*>(memory.data()), kernel.packed_size});
    return memory;
  });
  const scratch<float> area = context.reserve_per_worker<float>(kernel.scratch_size);
  const std::size_t threads = context.threads_for(2 * cost_of(request.geometry));
  return [kernel, packed, area, threads](const frame& run, std::span<const std::byte> x, std::span<std::byte> y) {
    const std::span weights(reinterpret_cast<const float*>(packed->data()), kernel.packed_size);
    const std::span reals(reinterpret_cast<const float*>(x.data()), x.size() / sizeof(float));
    share_tasks(run, kernel.tasks, threads, [&](std::size_t task, std::size_t worker) {
      kernel.run(task, reals, weights, as_elements<float>(y), run.get(area, worker));
    });
  };
}

struct packed_layer {
  dense_kernel kernel;
  aligned_buffer memory;

  REQUANT_LAZY static packed_layer make(const dense_kernels& section, const plan_context& context,
                                        const layer_request& request) {
    const auto view = [](const shared_tensor& values) {
      return values ? dense::integer_view(values->bytes().data(), values->type()) : dense::integer_view();
    };
    const filter given = request.read();
    const dense::layer source{request.geometry,    activation_format(context.input(0)),
                              view(given.weights), given.zero_points,
                              view(given.bias),    context.threads_for(cost_of(request.geometry)),
                              given.blocks.view()};
    const auto bounds = dense::layer_bounds::of(source);
    require(qint<48>::codes.contains(bounds.sums), "its sums could need more than 48 bits");

    dense::output_format format;
    const rounding rounds = given.rounds.value_or(layer_rules(context).rounds);
    if (!keeps_sums(context)) format = result_format(context.output(0), request.clamp, rounds);
    const dense_kernel kernel = section.choose(source, bounds, format);
    packed_layer packed{kernel, aligned_buffer(kernel.packed_bytes)};
    section.pack(kernel, source, given.scales, packed.memory.data());
    return packed;
  }
};

/// A matrix product is packed for one of three counts of rows, so that sequences of every length share its weights.
/// Only bytes have kernels that need packings of their own.
REQUANT_LAZY std::size_t typical_rows(std::size_t rows, const plan_context& context) {
  constexpr std::size_t few = 20;
  constexpr std::size_t many = 128;
  const operand& weights = context.input(1);
  const bool has_blocks = weights.quantized && weights.quantized->block_size > 0;
  if (has_blocks || size_of(context.input(0).type) > 1 || size_of(weights.type) > 1) return many;
  if (rows == 1) return 1;
  return rows <= few ? few : many;
}

REQUANT_LAZY layer_step plan_integer_layer(plan_context& context, layer_request request) {
  const std::size_t rows = request.geometry.space.width.output;
  const std::size_t depth = request.geometry.input_channels;
  const std::size_t channels = request.geometry.output_channels;
  const bool is_matrix_product =
      request.geometry == convolution_shape::matrix_product(rows, depth, channels) && !request.geometry.is_depthwise();
  const std::size_t threads = context.threads_for(cost_of(request.geometry));
  if (is_matrix_product)
    request.geometry = convolution_shape::matrix_product(typical_rows(rows, context), depth, channels);

  const auto& section = kernels_for<dense_kernels>(context.instruction_set());
  const auto packed =
      context.memoize(memo_key(request.geometry), [&] { return packed_layer::make(section, context, request); });
  const dense_kernel kernel = is_matrix_product ? section.with_rows(packed->kernel, rows, threads) : packed->kernel;
  context.name_kernel(kernel.name);
  const scratch<std::byte> area = context.reserve_per_worker<std::byte>(kernel.scratch_bytes);
  if (keeps_sums(context)) {
    return [=](const frame& run, std::span<const std::byte> x, std::span<std::byte> y) {
      const auto store = [&](const dense::sum_block& block) {
        copy_sums(block, channels, as_elements<std::int64_t>(y));
      };
      share_tasks(run, kernel.tasks, threads, [&](std::size_t task, std::size_t worker) {
        section.run_sums(kernel, task, {x.data(), packed->memory.data(), run.get(area, worker).data()}, store);
      });
    };
  }
  if (request.writes_output) context.accept_epilogue();
  return [=](const frame& run, std::span<const std::byte> x, std::span<std::byte> y) {
    const auto finish = [&](const dense::output_region& region) {
      if (run.has_epilogue()) finish_region(run, region, channels);
    };
    share_tasks(run, kernel.tasks, threads, [&](std::size_t task, std::size_t worker) {
      section.run(kernel, task, {x.data(), packed->memory.data(), run.get(area, worker).data()}, y.data(), finish);
    });
  };
}

template <class Signature>
layer_step plan_layer(Signature, plan_context& context, const layer_request& request) {
  if constexpr (float_form<Signature>) {
    return plan_float_layer(context, request);
  } else {
    return plan_integer_layer(context, request);
  }
}

/// The step of a layer that computes output 0 from inputs 0, 1 and 2 as they are.
template <class Signature>
step plan_plain_layer(Signature form, plan_context& context, const convolution_shape& geometry, layer_clamp clamp,
                      const stated_stage& stated) {
  const auto read = [&] { return read_filter(form, context, stated); };
  if (context.input(1).constant) context.release_input(1);
  return [compute = plan_layer(form, context, {geometry, clamp, read})](const frame& run) {
    compute(run, run.input(0), run.output(0));
  };
}

}  // namespace requant::detail
