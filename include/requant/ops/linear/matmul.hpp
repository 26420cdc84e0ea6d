// MatMul: the product of two tensors that need not be constant, by NumPy's rules.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/kernels/exact_products.hpp>
#include <requant/ops/linear/family.hpp>
#include <requant/ops/linear/float_product.hpp>
#include <requant/ops/linear/layer_step.hpp>
#include <requant/ops/linear/matrix_places.hpp>
#include <requant/ops/terms.hpp>

namespace requant {
namespace detail {

/// A MatMul as a list of products [rows, depth] x [depth, columns], whose results follow one another.
struct product_batch {
  struct pair {
    std::size_t a;  ///< which matrix of each operand
    std::size_t b;
  };

  std::size_t rows = 0;
  std::size_t depth = 0;
  std::size_t columns = 0;
  shape a_batch;
  shape b_batch;
  shape output;

  REQUANT_LAZY static product_batch of(const shape& a, const shape& b, bool is_b_transposed) {
    require(!a.empty() && !b.empty(), "an operand has rank 0");
    const auto batch_of = [](const shape& all) { return shape(all.begin(), all.end() - (all.size() > 1 ? 2 : 1)); };
    const std::int64_t rows = a.size() > 1 ? a[a.size() - 2] : 1;
    std::int64_t depth = b.back();
    std::int64_t columns = b.size() > 1 ? b[b.size() - 2] : 1;
    if (b.size() > 1 && !is_b_transposed) std::swap(depth, columns);
    require(a.back() == depth, "the shapes ", a, " and ", b, " cannot be multiplied");

    product_batch made{static_cast<std::size_t>(rows),
                       static_cast<std::size_t>(depth),
                       static_cast<std::size_t>(columns),
                       batch_of(a),
                       batch_of(b),
                       broadcast(batch_of(a), batch_of(b))};
    if (a.size() > 1) made.output.push_back(rows);
    if (b.size() > 1) made.output.push_back(columns);
    if (element_count(made.b_batch) == 1) {  // one b for all: a is a single tall matrix
      made.rows *= element_count(made.a_batch);
      made.a_batch.clear();
    }
    return made;
  }

  REQUANT_LAZY std::vector<pair> pairs() const {
    const shape batch = broadcast(a_batch, b_batch);
    const shape a_strides = broadcast_strides(a_batch, batch.size());
    const shape b_strides = broadcast_strides(b_batch, batch.size());
    std::vector<pair> list(element_count(batch));
    for (std::size_t item = 0; item < list.size(); ++item) {
      auto rest = static_cast<std::int64_t>(item);
      for (std::size_t axis = batch.size(); axis-- > 0; rest /= batch[axis]) {
        list[item].a += static_cast<std::size_t>(rest % batch[axis] * a_strides[axis]);
        list[item].b += static_cast<std::size_t>(rest % batch[axis] * b_strides[axis]);
      }
    }
    return list;
  }
};

REQUANT_LAZY step plan_float_products(plan_context& context, const product_batch& batch, bool is_b_transposed,
                                      float alpha) {
  const auto geometry = convolution_shape::matrix_product(batch.rows, batch.depth, batch.columns);
  const float_layer kernel = float_kernel_for(context, geometry);
  const std::size_t output_stride = is_b_transposed ? batch.depth : 1;
  const std::size_t term_stride = is_b_transposed ? 1 : batch.columns;
  const std::vector<product_batch::pair> pairs = batch.pairs();
  const bool shares_products = pairs.size() >= context.threads();  // else the threads share the tasks of each
  const scratch<float> packed = context.reserve_per_worker<float>(kernel.packed_size);
  const scratch<float> area = context.reserve_per_worker<float>(kernel.scratch_size);
  return [=](const frame& run) {
    const auto multiply = [&](std::size_t item, std::size_t worker) {
      const auto a = run.input<float>(0).subspan(pairs[item].a * geometry.input_size(), geometry.input_size());
      const auto b = run.input<float>(1).subspan(pairs[item].b * geometry.weight_size(), geometry.weight_size());
      const auto y = run.output<float>(0).subspan(item * geometry.output_size(), geometry.output_size());
      const std::span<float> panels = run.get(packed, worker);
      kernel.pack({b, output_stride, term_stride, alpha}, panels);
      if (shares_products) return kernel.run(a, panels, y, run.get(area, worker));
      run.parallel_for(kernel.tasks, [&](std::size_t task, std::size_t helper) {
        kernel.run(task, a, panels, y, run.get(area, helper));
      });
    };
    if (shares_products) return run.parallel_for(pairs.size(), multiply);
    for (std::size_t item = 0; item < pairs.size(); ++item) {
      multiply(item, 0);
    }
  };
}

REQUANT_LAZY arithmetic_rules product_rules(arithmetic_kind kind, code_range a, code_range b) {
  return rules_of(kind, std::max(a.bits(), b.bits()));
}

/// `a` and `b` have a start for each product. A worker packs b again only if it is another than the last.
REQUANT_LAZY step plan_product_kernel(plan_context& context, const dense::product_operands& operands, matrix_places a,
                                      matrix_places b, multiplier scale) {
  const rounding rounds = product_rules(context.arithmetic(), operands.a.codes, operands.b.codes).rounds;
  const auto& section = kernels_for<product_kernels>(operands.depth > 0 ? context.instruction_set() : isa::scalar);
  const dense_kernel kernel = section.choose(operands, result_format(context.output(0), {}, rounds));
  context.name_kernel(kernel.name);
  const auto packed = std::make_shared<aligned_buffer>(kernel.packed_bytes);
  section.pack(kernel, scale, packed->data());

  const scratch<std::byte> area = context.reserve_per_worker<std::byte>(kernel.scratch_bytes);
  const std::size_t rows = a.starts.size() * operands.rows;
  const bool takes_rows = context.input(0).size() == rows * operands.depth;
  const auto compute = [=, &section, a = std::move(a.starts), b = std::move(b.starts)](const frame& run,
                                                                                       const row_block& block) {
    const std::size_t item = block.first / operands.rows;
    const std::size_t row = block.first % operands.rows;
    const std::size_t first = static_cast<std::size_t>(a[item]) + row * operands.a_pitch;
    section.run(kernel,
                {.a = block.x != nullptr ? block.x : run.input(0).data() + first * operands.a.element_bytes(),
                 .b = run.input(1).data() + static_cast<std::size_t>(b[item]) * operands.b.element_bytes(),
                 .rows = block.count,
                 .scratch = run.get(area, block.worker).data(),
                 .has_same_b = block.continues && (row > 0 || b[item] == b[item - 1])},
                packed->data(), block.y);
  };
  const auto row_cost = static_cast<double>(operands.columns * (operands.depth + output_cost));
  return context.by_rows({rows, operands.rows, row_cost, takes_rows, compute});
}

REQUANT_LAZY step plan_integer_products(plan_context& context, const product_batch& batch, bool is_b_transposed,
                                        multiplier scale) {
  dense::product_operands operands{batch.rows, batch.depth, batch.columns, activation_format(context.input(0)),
                                   activation_format(context.input(1))};
  constexpr std::size_t deepest = std::size_t{1} << 24;
  require(operands.depth <= deepest && qint<48>::codes.contains(operands.bound()), "sums of ", operands.depth,
          " products could need more than 48 bits");

  const auto rows = static_cast<std::int64_t>(batch.rows);
  const auto depth = static_cast<std::int64_t>(batch.depth);
  const auto columns = static_cast<std::int64_t>(batch.columns);
  matrix_places a{{}, {rows, depth}, {depth, 1}};
  matrix_places b{{}, {depth, columns}, {is_b_transposed ? 1 : columns, is_b_transposed ? depth : 1}};
  for (const product_batch::pair& pair : batch.pairs()) {
    a.starts.push_back(static_cast<std::int64_t>(pair.a) * rows * depth);
    b.starts.push_back(static_cast<std::int64_t>(pair.b) * depth * columns);
  }
  if (depth > 0) {
    a = read_in_place(context, 0, std::move(a), [](const matrix_places& found) { return found.is_dense_along(1); });
    b = read_in_place(context, 1, std::move(b),
                      [](const matrix_places& found) { return found.is_dense_along(0) || found.is_dense_along(1); });
  }
  operands.is_b_transposed = !b.is_dense_along(1);
  operands.a_pitch = static_cast<std::size_t>(a.strides[0]);
  operands.b_pitch = static_cast<std::size_t>(b.strides[operands.is_b_transposed ? 1 : 0]);
  return plan_product_kernel(context, operands, std::move(a), std::move(b), scale);
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<matmul, Lazy> : matmul {
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int64_t>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, batch_of(context).output); }

  template <class Signature>
  step prepare(Signature, plan_context& context) const {
    const detail::product_batch batch = batch_of(context);
    if constexpr (quantized_form<Signature>) {
      return detail::plan_integer_products(context, batch, transpose_b, multiplier_of(context));
    } else {
      const operand& b = context.input(1);
      detail::require(!b.quantized && b.type == context.input(0).type, "input 1 is ", b.type, " but input 0 is not");
      if constexpr (float_form<Signature>) {
        return detail::plan_float_products(context, batch, transpose_b, alpha);
      } else if constexpr (wide_form<Signature>) {
        return multiply_one_by_one<wide_real>(batch, alpha);
      } else {
        detail::require(alpha == 1, "attribute 'alpha' must be 1 for plain integers");
        return multiply_one_by_one<std::uint64_t>(batch, 1);  // modulo 2^64
      }
    }
  }

  detail::product_batch batch_of(const shape_context& context) const {
    return detail::product_batch::of(context.input(0).extents, context.input(1).extents, transpose_b);
  }

  multiplier multiplier_of(const plan_context& context) const {
    if (!stated.empty()) return stated.spread(1).front();
    const auto codes_of = [&](std::size_t index) { return detail::activation_format(context.input(index)).codes; };
    const auto rules = detail::product_rules(context.arithmetic(), codes_of(0), codes_of(1));
    const float a_scale = context.input(0).map().scale;
    const float b_scale = context.input(1).map().scale;
    const float y_scale = context.output(0).map().scale;
    return alpha == 1 ? rules.from_scales(a_scale, b_scale, y_scale)
                      : rules.from_ratio(double{a_scale} * b_scale * alpha / y_scale);
  }

  double terms(operand_shapes inputs) const { return detail::row_terms(inputs); }

 private:
  template <class T>
  step multiply_one_by_one(const detail::product_batch& batch, T factor) const {
    return [=, pairs = batch.pairs(), is_b_transposed = transpose_b](const frame& run) {
      T* y = run.output<T>(0).data();
      for (const detail::product_batch::pair& pair : pairs) {
        kernels::matrix_product(batch.rows, batch.depth, batch.columns, is_b_transposed, factor,
                                run.input<T>(0).data() + pair.a * batch.rows * batch.depth,
                                run.input<T>(1).data() + pair.b * batch.columns * batch.depth, y);
        y += batch.rows * batch.columns;
      }
    };
  }
};

}  // namespace ops
}  // namespace requant
