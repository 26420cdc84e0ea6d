// `static_convolution` against the scalar `unpacked_convolution`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/formats/cpp/packed_layer.hpp>
#include <requant/kernels/static_convolution.hpp>
#include <requant/kernels/unpacked_convolution.hpp>

#include "cortex_m/tally.hpp"

namespace requant::test {

/// A layer's weights and input, with multipliers that spread its sums over the output's codes, and some that do not.
template <quantized_type In, quantized_type Weight, quantized_type Out>
struct random_layer {
  using parameters = kernels::convolution_parameters<In, Weight, Out>;

  std::vector<storage_t<In>> x;
  std::vector<storage_t<Weight>> weights;
  std::vector<typename parameters::bias_type> bias;
  std::vector<multiplier> scales;
  parameters given;

  random_layer(random_source& random, const kernels::static_layer& form)
      : x(random.codes<In>(form.shape.input_size())), weights(random.codes<Weight>(form.shape.weight_size())) {
    weights.front() = saturate<Weight>(Weight::codes.min);
    const double usual_sum =
        std::ldexp(std::sqrt(static_cast<double>(form.shape.terms())), In::bits + Weight::bits - 2);
    for (std::size_t channel = 0; channel < form.shape.output_channels; ++channel) {
      bias.push_back(static_cast<std::int32_t>(random.integer(-3000, 3000)));
      const double ratio = std::ldexp(random.real(0.1, 1), Out::bits) / usual_sum;
      const double extreme = form.amplifies ? std::exp2(random.real(-4, 20)) : 1e-12;
      // A short mantissa makes ties common.
      const multiplier scale = multiplier::nearest(channel % 5 == 4 ? extreme : ratio, channel % 2 == 0 ? 31 : 2);
      scales.push_back(form.amplifies ? scale : multiplier::nearest(scale.value()));
    }
    given = {.shape = form.shape,
             .weights = weights,
             .bias = bias,
             .scales = scales,
             .input_zero = static_cast<std::int32_t>(random.integer(In::codes.min, In::codes.max)),
             .output_zero = static_cast<std::int32_t>(random.integer(form.output_codes.min, form.output_codes.max)),
             .output_codes = form.output_codes};
  }

  detail::dense::layer described() const {
    return {.shape = given.shape,
            .input = {dtype_of<storage_t<In>>, In::codes, given.input_zero},
            .weights = detail::dense::integer_view(given.weights),
            .bias = detail::dense::integer_view(given.bias)};
  }
};

template <class To>
std::vector<To> converted_to(const auto& numbers) {
  std::vector<To> converted;
  converted.reserve(numbers.size());
  for (const auto number : numbers) {
    converted.push_back(static_cast<To>(number));
  }
  return converted;
}

/// Runs a row at a time, on a ring that holds no more rows than a window reaches over.
template <kernels::static_layer Form, class Kernel, class In, class Out>
void run_by_rows(const Kernel& kernel, const std::vector<In>& x, std::vector<Out>& y, std::span<std::byte> scratch) {
  constexpr window_axis axis = Form.shape.space.height;
  const std::size_t in_size = x.size() / axis.input;
  const std::size_t out_size = y.size() / axis.output;
  std::vector<In> ring(axis.reach() * in_size);
  for (std::size_t row = 0, given = 0; row < axis.output; ++row) {
    for (; given < axis.input && given + axis.padding < row * axis.stride + axis.reach(); ++given) {
      std::copy_n(&x[given * in_size], in_size, &ring[given % axis.reach() * in_size]);
    }
    kernel(ring, std::span(y).subspan(row * out_size, out_size), scratch, row);
  }
}

template <quantized_type In, quantized_type Weight, quantized_type Out, kernels::static_layer Form,
          arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void sweep_convolution(tally& results) {
  using reference = kernels::unpacked_convolution<In, Weight, Out, A, scalar>;
  using kernel_type = kernels::static_convolution<In, Weight, Out, Form, A, Arch>;
  for (int trial = 0; trial < 4; ++trial) {
    const random_layer<In, Weight, Out> layer(results.random, Form);
    std::vector<std::byte> scratch(std::max(reference::scratch_bytes(Form.shape), kernel_type::scratch_bytes()),
                                   std::byte{0x5A});
    std::vector<storage_t<Out>> expected(Form.shape.output_size());
    reference{layer.given}(layer.x, expected, scratch);

    const auto packed =
        detail::cpp::packed_layer::of(layer.described(), layer.scales, {.encoding = {}, .rounds = A::rounds}, 16);
    const bool suits = packed && packed->weight_bits == Weight::bits &&
                       packed->form.has_wide_sums <= Form.has_wide_sums && packed->form.amplifies <= Form.amplifies;
    results.compare("packing", suits, true);
    if (!packed || !suits) continue;
    const auto weights = converted_to<storage_t<Weight>>(packed->weights);
    const auto bias = converted_to<typename kernel_type::sum>(packed->bias);
    const auto shifts = converted_to<std::int8_t>(packed->shifts);
    const kernel_type kernel{decltype(kernel_type::weights)(weights),
                             decltype(kernel_type::bias)(bias),
                             decltype(kernel_type::mantissas)(packed->mantissas),
                             decltype(kernel_type::shifts)(shifts),
                             layer.given.input_zero,
                             layer.given.output_zero};
    std::vector<storage_t<Out>> y(expected.size());
    if (trial % 2 == 0 || Form.shape.batch > 1) {
      kernel(layer.x, y, scratch);
    } else {
      run_by_rows<Form>(kernel, layer.x, y, scratch);
    }
    results.compare("static_convolution", y, expected);
  }
}

constexpr convolution_shape image_layer(window_axis height, window_axis width, std::size_t inputs, std::size_t outputs,
                                        std::size_t groups = 1, std::size_t batch = 1) {
  return {batch, {.height = height, .width = width}, inputs, outputs, groups};
}

inline void sweep_convolutions(tally& results) {
  using kernels::static_layer;
  using u8 = quint<8>;
  using s8 = qint<8>;
  using u16 = quint<16>;
  using s16 = qint<16>;
  constexpr auto padded = window_axis::sliding(7, 3, 1, 1, 1);
  constexpr auto strided = window_axis::sliding(10, 3, 2, 0, 1);
  constexpr auto dilated = window_axis::sliding(6, 2, 1, 3, 2, 2);
  constexpr auto first = image_layer(strided, padded, 3, 21);
  constexpr auto deep = image_layer(padded, dilated, 32, 18);
  constexpr auto grouped = image_layer(dilated, strided, 10, 6, 2, 2);
  constexpr auto depthwise = image_layer(padded, strided, 27, 27, 27);
  constexpr auto vector = convolution_shape::matrix_product(1, 131, 35);
  constexpr auto matrix = convolution_shape::matrix_product(19, 16, 9);

  sweep_convolution<u8, s8, u8, static_layer{first, u8::codes, false, false}>(results);
  sweep_convolution<s8, s8, s8, static_layer{deep, {-100, 90}, false, false}, arithmetic::tflite>(results);
  sweep_convolution<u8, s8, s16, static_layer{grouped, s16::codes}>(results);
  sweep_convolution<u8, qint<4>, u16, static_layer{vector, u16::codes}, arithmetic::tflite>(results);
  sweep_convolution<u8, qint<3>, u8, static_layer{matrix, u8::codes}, arithmetic::onnx>(results);
  sweep_convolution<s16, s8, s16, static_layer{first, s16::codes}>(results);
  sweep_convolution<u16, qint<6>, s8, static_layer{grouped, s8::codes, true}>(results);
  sweep_convolution<u8, s16, u8, static_layer{matrix, u8::codes}>(results);
  sweep_convolution<s16, s16, s16, static_layer{deep, s16::codes, true}>(results);
  sweep_convolution<u8, s8, u8, static_layer{depthwise, u8::codes, false, false}>(results);
  sweep_convolution<s8, qint<4>, s8, static_layer{depthwise, s8::codes}, arithmetic::tflite>(results);
  sweep_convolution<s16, s8, s16, static_layer{depthwise, s16::codes}>(results);
  sweep_convolution<u16, s8, u8, static_layer{depthwise, u8::codes}>(results);
  sweep_convolution<s16, s16, s16, static_layer{depthwise, s16::codes, true}>(results);
  sweep_convolution<u8, s8, s16, static_layer{first, s16::codes}, arithmetic::tflite, scalar>(results);
}

}  // namespace requant::test
