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

#include <requant/kernels/dense/engine.hpp>
#include <requant/ops/linear/layer_step.hpp>
#include <requant/ops/recurrent/gate_table.hpp>
#include <requant/ops/recurrent/sequence.hpp>

namespace requant::detail {

/// y[vector][row] = weights[row] . x[vector] + bias[row], from codes to `q16`.
template <class Arch>
class gate_product {
 public:
  /// `scales` take a sum to units of `q16`.
  gate_product(const dense::layer& source, std::vector<multiplier> scales, std::vector<q16> biases)
      : engine_(source, {}),
        has_wide_sums_(engine_.has_wide_sums()),
        scales_(std::move(scales)),
        biases_(std::move(biases)),
        packed_(engine_.packed_bytes()) {
    engine_.pack(source, scales_, packed_.data());
  }

  std::size_t tasks() const noexcept { return engine_.tasks(); }
  std::size_t scratch_bytes() const noexcept { return engine_.scratch_bytes(); }

  void run(std::size_t task, const std::byte* x, q16* y, std::span<std::byte> area) const noexcept {
    const auto store = [&](const dense::sum_block& block) {
      has_wide_sums_ ? store_sums<std::int64_t>(block, y) : store_sums<std::int32_t>(block, y);
    };
    engine_.run_sums(task, {x, packed_.data(), area.data()}, store);
  }

 private:
  template <class Sum>
  void store_sums(const dense::sum_block& block, q16* y) const noexcept {
    const dense::output_region region = block.region;
    for (std::size_t row = 0; row < region.rows; ++row) {
      const Sum* sums = static_cast<const Sum*>(block.sums) + row * block.stride;
      q16* gates = y + (region.first_row + row) * scales_.size();
      for (std::size_t i = 0, column = region.first_column; i < region.columns; ++i, ++column) {
        const std::int64_t product = rescale(sums[i], scales_[column], rounding::ties_up);
        gates[column] = q16::of_units(product + biases_[column].units);
      }
    }
  }

  dense::engine<Arch> engine_;
  bool has_wide_sums_;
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
    return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) -> recurrent_parts<q16>::input_product {
      const auto product = packed<Arch>(rows, layer.steps * layer.batch, x.type, encoding_of(x));
      const scratch area = context.template reserve_per_worker<std::byte>(product->scratch_bytes());
      return [product, area](const frame& run, std::span<q16> gates) {
        run.parallel_for(product->tasks(), [&](std::size_t task, std::size_t worker) {
          product->run(task, run.input(recurrent_input::x).data(), gates.data(), run.get(area, worker));
        });
      };
    });
  }

  cell_parts<q16>::state_product state_product(const weight_rows& rows) const {
    const encoding state{{static_cast<float>(power_of_two(state_shift) * q16::unit)}, qint<16>::codes};
    const scratch codes_area = context.template reserve_per_worker<std::int16_t>(layer.hidden);
    return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) -> cell_parts<q16>::state_product {
      const auto product = packed<Arch>(rows, 1, dtype::int16, state);
      const scratch area = context.template reserve_per_worker<std::byte>(product->scratch_bytes());
      return [=, shift = state_shift](const frame& run, std::size_t worker, std::span<const q16> h, q16* y) {
        const std::span codes = run.get(codes_area, worker);
        std::ranges::transform(h, codes.begin(),
                               [=](q16 x) { return saturate<qint<16>>(shift_right_rounded(x.units, shift)); });
        for (std::size_t task = 0, tasks = product->tasks(); task < tasks; ++task) {
          product->run(task, std::as_bytes(codes).data(), y, run.get(area, worker));
        }
      };
    });
  }

  gate_table activation(std::size_t index) const {
    require(context.has_input(recurrent_input::tables), "the tables of the activations are missing");
    const tensor& tables = context.constant(recurrent_input::tables);
    require(tables.size() == layer.activations.size() * gate_table::size, "the tables have the shape ",
            tables.extents());
    return {layer.activations[index],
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
  template <class Arch>
  std::shared_ptr<const gate_product<Arch>> packed(const weight_rows& rows, std::size_t vectors, dtype type,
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
      return gate_product<Arch>(source, std::move(scales), std::vector<q16>(real_biases.begin(), real_biases.end()));
    });
  }
};

}  // namespace requant::detail
