// The parts of a recurrent layer that computes in integers. The products' exact sums go straight to `q16`, so the gates
// need no calibrated range.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <requant/kernels/table/dense.hpp>
#include <requant/ops/linear/layer_step.hpp>
#include <requant/ops/recurrent/gate_table.hpp>
#include <requant/ops/recurrent/sequence.hpp>

namespace requant::detail {

/// y[vector][row] = weights[row] . x[vector] + bias[row], from codes to `q16`.
class gate_product {
 public:
  /// `scales` take a sum to units of `q16`.
  REQUANT_LAZY gate_product(const dense_kernels& products, const gate_kernels& gates, const dense::layer& source,
                            std::vector<multiplier> scales, std::vector<q16> biases)
      : products_(&products),
        gates_(&gates),
        kernel_(products.choose(source, dense::layer_bounds::of(source), {})),
        scales_(std::move(scales)),
        biases_(std::move(biases)),
        packed_(kernel_.packed_bytes) {
    products.pack(kernel_, source, scales_, packed_.data());
  }

  std::size_t tasks() const noexcept { return kernel_.tasks; }
  std::size_t scratch_bytes() const noexcept { return kernel_.scratch_bytes; }

  REQUANT_LAZY void run(std::size_t task, const std::byte* x, q16* y, std::span<std::byte> area) const noexcept {
    const auto store = [&](const dense::sum_block& block) { gates_->from_sums(block, scales_, biases_.data(), y); };
    products_->run_sums(kernel_, task, {x, packed_.data(), area.data()}, store);
  }

 private:
  const dense_kernels* products_;
  const gate_kernels* gates_;
  dense_kernel kernel_;
  std::vector<multiplier> scales_;
  std::vector<q16> biases_;
  aligned_buffer packed_;
};

/// What takes the sums of some rows of weights to `q16`.
struct gate_rescaling {
  std::vector<multiplier> scales;
  std::vector<std::int32_t> zero_points;
  std::vector<q16> biases;

  REQUANT_LAZY gate_rescaling(plan_context& context, const recurrent_layer& layer, const weight_rows& rows,
                              const affine& input) {
    for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
      const affine& map = context.input(rows.input).quantized->of_channel(row);
      scales.push_back(multiplier::nearest(double{input.scale} * map.scale / q16::unit));
      zero_points.push_back(map.zero_point);
    }
    for (const float real : biases_of(context, layer, rows)) {
      biases.emplace_back(real);
    }
  }
};

/// The codes as which h meets R.
constexpr encoding narrowed_state(int shift) noexcept {
  return {{static_cast<float>(power_of_two(shift) * q16::unit)}, qint<16>::codes};
}

/// `Context` is always `plan_context`; as a parameter, it keeps the kernels from compiling until a layer is registered.
template <class Context>
struct integer_recurrence {
  using number = q16;

  Context& context;
  const recurrent_layer& layer;
  int state_shift;  ///< h meets R as 16-bit codes of 2^state_shift units

  recurrent_parts<q16>::input_product input_product(const weight_rows& rows) const {
    const operand& x = context.input(recurrent_input::x);
    const auto product = packed(rows, layer.steps * layer.batch, x.type, encoding_of(x));
    const scratch area = context.template reserve_per_worker<std::byte>(product->scratch_bytes());
    return [product, area](const frame& run, std::span<q16> gates) {
      run.parallel_for(product->tasks(), [&](std::size_t task, std::size_t worker) {
        product->run(task, run.input(recurrent_input::x).data(), gates.data(), run.get(area, worker));
      });
    };
  }

  cell_parts<q16>::state_product state_product(const weight_rows& rows) const {
    const scratch codes_area = context.template reserve_per_worker<std::int16_t>(layer.hidden);
    const auto product = packed(rows, 1, dtype::int16, narrowed_state(state_shift));
    const scratch area = context.template reserve_per_worker<std::byte>(product->scratch_bytes());
    return [=, shift = state_shift](const frame& run, std::size_t worker, std::span<const q16> h, q16* y) {
      const std::span codes = run.get(codes_area, worker);
      narrow_state(h, shift, codes);
      for (std::size_t task = 0, tasks = product->tasks(); task < tasks; ++task) {
        product->run(task, std::as_bytes(codes).data(), y, run.get(area, worker));
      }
    };
  }

  shared_function<void(std::span<q16>)> activation(std::size_t index) const {
    require(context.has_input(recurrent_input::tables), "the tables of the activations are missing");
    const tensor& tables = context.constant(recurrent_input::tables);
    require(tables.size() == layer.activations.size() * gate_table::size, "the tables have the shape ",
            tables.extents());
    const std::span own = tables.values<std::int16_t>().subspan(index * gate_table::size, gate_table::size);
    const auto entries = std::make_shared<const std::vector<std::int16_t>>(own.begin(), own.end());
    return [entries, function = gate_table::function_of(layer.activations[index], *entries),
            apply_curve = kernels_for<gate_kernels>(context.instruction_set()).apply_curve](std::span<q16> values) {
      apply_gate_function(apply_curve, function, values);
    };
  }

  recurrent_parts<q16>::reader reader(std::size_t index) const {
    const operand& stored = context.input(index);
    return [index, type = stored.type, codes = state_codes(encoding_of(stored))](const frame& run, std::size_t first,
                                                                                 std::span<q16> state) {
      codes.read(code_source{type, run.input(index).data()} + first, state);
    };
  }

  recurrent_parts<q16>::writer writer(std::size_t index) const {
    const operand& stored = context.output(index);
    return [index, type = stored.type, codes = state_codes(encoding_of(stored))](const frame& run, std::size_t first,
                                                                                 std::span<const q16> state) {
      codes.write(state, code_target{type, run.output(index).data()} + first);
    };
  }

 private:
  std::shared_ptr<const gate_product> packed(const weight_rows& rows, std::size_t vectors, dtype type,
                                             encoding in) const {
    const tensor& weights = context.constant(rows.input);
    const std::optional<quantization>& quantized = context.input(rows.input).quantized;
    require(quantized && size_of(weights.type()) <= 2, "expected weights of up to 16 bits but found ", weights.type());
    require(quantized->is_per_tensor() || (quantized->block_size == 0 && resolve_axis(quantized->axis, 3) == 1),
            "the weights must have one scale, or one for each row");
    const gate_rescaling rescaling(context, layer, rows, in.map);
    return context.memoize(packing_key(rows, vectors), [&] {
      const dense::layer source{
          .shape = convolution_shape::matrix_product(vectors, layer.depth_of(rows), rows.count),
          .input = {type, in.codes, in.map.zero_point},
          .weights = {&weights.bytes()[layer.first_weight(rows) * size_of(weights.type())], weights.type()},
          .weight_zero_points = rescaling.zero_points,
          .threads = rows.input == recurrent_input::w ? context.threads() : 1};
      const isa set = context.instruction_set();
      return gate_product(kernels_for<dense_kernels>(set), kernels_for<gate_kernels>(set), source, rescaling.scales,
                          rescaling.biases);
    });
  }
};

}  // namespace requant::detail
