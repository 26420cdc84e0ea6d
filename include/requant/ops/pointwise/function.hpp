// What all functions of one number share.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/graph/operator.hpp>
#include <requant/kernels/pointwise_functions.hpp>
#include <requant/kernels/table/elementwise.hpp>

namespace requant::detail {

/// The base of an operator that has a member `template <class T> T operator()(T) const`. Its float form applies that in
/// float32, and its wide form to wide numbers. It has no quantized form of its own: the quantizer tabulates it, in
/// double precision, into a Table.
template <class Operator>
struct pointwise : Operator {
  using signatures = forms<signature<float>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::table;

  double apply(double x) const { return function()(x); }

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return context.elementwise([op = function()](const frame& run, std::size_t first, std::size_t count) {
      const T* x = run.input<T>(0).data();
      T* y = run.output<T>(0).data();
      for (std::size_t i = first; i < first + count; ++i) {
        y[i] = op(x[i]);
      }
    });
  }

 private:
  const ops::definition<Operator>& function() const { return static_cast<const ops::definition<Operator>&>(*this); }
};

/// The float step of a function that the kernel table has.
REQUANT_LAZY step activation_step(plan_context& context, activation_kernel activation_kernels::* entry, float alpha = 0,
                                  float beta = 0) {
  const activation_kernel kernel = kernels_for<activation_kernels>(context.instruction_set()).*entry;
  return context.elementwise([=](const frame& run, std::size_t first, std::size_t count) {
    kernel(run.input<float>(0).data() + first, alpha, beta, run.output<float>(0).data() + first, count);
  });
}

/// For the functions that are also defined on plain integers.
using float_and_integer_forms = forms<signature<float>, signature<std::int64_t>, signature<wide_real>>;

}  // namespace requant::detail
