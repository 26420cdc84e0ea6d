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
    const encoding state{{static_cast<float>(power_of_two(state_shift) * q16::unit)}, qint<16>::codes};
    const scratch codes_area = context.template reserve_per_worker<std::int16_t>(layer.hidden);
    const auto product = packed(rows, 1, dtype::int16, state);
    const scratch area = context.template reserve_per_worker<std::byte>(product->scratch_bytes());
    return [=, shift = state_shift](const frame& run, std::size_t worker, std::span<const q16> h, q16* y) {
      const std::span codes = run.get(codes_area, worker);
      std::ranges::transform(h, codes.begin(),
                             [=](q16 x) { return saturate<qint<16>>(shift_right_rounded(x.units, shift)); });
      for (std::size_t task = 0, tasks = product->tasks(); task < tasks; ++task) {
        product->run(task, std::as_bytes(codes).data(), y, run.get(area, worker));
      }
    };
  }

  gate_table activation(std::size_t index) const {
    require(context.has_input(recurrent_input::tables), "the tables of the activations are missing");
    const tensor& tables = context.constant(recurrent_input::tables);
    require(tables.size() == layer.activations.size() * gate_table::size, "the tables have the shape ",
            tables.extents());
    return {kernels_for<gate_kernels>(context.instruction_set()), layer.activations[index],
            tables.values<std::int16_t>().subspan(index * gate_table::size, gate_table::size)};
  }

  recurrent_parts<q16>::reader reader(std::size_t index) const {
    const affine map = encoding_of(context.input(index)).map;
    const multiplier scale = multiplier::nearest(map.scale / q16::unit);
    return visit_quantized(context.input(index).type, [&]<class Q>(Q) -> recurrent_parts<q16>::reader {
      return [=](const frame& run, std::size_t first, std::span<q16> state) {
        std::ranges::transform(
            run.input<storage_t<Q>>(index).subspan(first, state.size()), state.begin(),
            [&](auto code) { return q16::of_units(rescale(code - map.zero_point, scale, rounding::ties_up)); });
      };
    });
  }

  recurrent_parts<q16>::writer writer(std::size_t index) const {
    const encoding out = encoding_of(context.output(index));
    const output_codes output{out.map.zero_point, out.codes};
    const multiplier scale = multiplier::nearest(q16::unit / out.map.scale);
    return visit_quantized(context.output(index).type, [&]<class Q>(Q) -> recurrent_parts<q16>::writer {
      return [=](const frame& run, std::size_t first, std::span<const q16> state) {
        std::ranges::transform(state, run.output<storage_t<Q>>(index).subspan(first).begin(), [&](q16 x) {
          return output.encode<storage_t<Q>>(rescale(x.units, scale, rounding::ties_up));
        });
      };
    });
  }

 private:
  std::shared_ptr<const gate_product> packed(const weight_rows& rows, std::size_t vectors, dtype type,
                                             encoding in) const {
    const tensor& weights = context.constant(rows.input);
    const std::optional<quantization>& quantized = context.input(rows.input).quantized;
    require(quantized && size_of(weights.type()) <= 2, "expected weights of up to 16 bits but found ", weights.type());
    require(quantized->is_per_tensor() || (quantized->block_size == 0 && resolve_axis(quantized->axis, 3) == 1),
            "the weights must have one scale, or one for each row");
    const std::vector<float> real_biases = biases_of(context, layer, rows);
    return context.memoize(packing_key(rows, vectors), [&] {
      std::vector<multiplier> scales;
      std::vector<std::int32_t> zero_points;
      for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
        const affine& map = quantized->of_channel(row);
        scales.push_back(multiplier::nearest(double{in.map.scale} * map.scale / q16::unit));
        zero_points.push_back(map.zero_point);
      }
      const dense::layer source{
          .shape = convolution_shape::matrix_product(vectors, layer.depth_of(rows), rows.count),
          .input = {type, in.codes, in.map.zero_point},
          .weights = {&weights.bytes()[layer.first_weight(rows) * size_of(weights.type())], weights.type()},
          .weight_zero_points = zero_points,
          .threads = rows.input == recurrent_input::w ? context.threads() : 1};
      const isa set = context.instruction_set();
      return gate_product(kernels_for<dense_kernels>(set), kernels_for<gate_kernels>(set), source, std::move(scales),
                          std::vector<q16>(real_biases.begin(), real_biases.end()));
    });
  }
};

}  // namespace requant::detail
