// Import rules for windows and Fourier transforms. A transform is a product with a matrix, and is quantized as one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numbers>
#include <vector>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY value_id as_output_type(node_import& in, const node_builder& make, value_id x) {
  constexpr std::int64_t onnx_float = 1;
  return make.cast(x, widened(native_dtype(in.take("output_datatype", onnx_float))));
}

/// w[n] = the sum over k of weights[k] cos(2 pi k n / period)
REQUANT_LAZY value_id cosine_window(node_import& in, const node_builder& make, const std::vector<double>& weights) {
  const value_id size = make.as_extent(in.input(0));
  const value_id period = in.take("periodic", true) ? size : make(ops::sub::name, {size, make.integer(1)});
  const value_id turns =
      make(ops::div::name, {make.cast(make.count_to(size), dtype::float32), make.cast(period, dtype::float32)});
  value_id sum = make.real(weights[0]);
  for (std::size_t k = 1; k < weights.size(); ++k) {
    const value_id angles = make(ops::mul::name, {turns, make.real(2 * std::numbers::pi * static_cast<double>(k))});
    sum = make(ops::add::name, {sum, make(ops::mul::name, {make(ops::cos::name, {angles}), make.real(weights[k])})});
  }
  return as_output_type(in, make, sum);
}

REQUANT_LAZY value_id hann_window(node_import& in, const node_builder& make) {
  return cosine_window(in, make, {0.5, -0.5});
}

REQUANT_LAZY value_id blackman_window(node_import& in, const node_builder& make) {
  return cosine_window(in, make, {0.42, -0.5, 0.08});
}

REQUANT_LAZY value_id hamming_window(node_import& in, const node_builder& make) {
  if (in.opset < 29) return cosine_window(in, make, {25.0 / 46, -21.0 / 46});
  return cosine_window(in, make, {in.take("alpha", 0.54F), -in.take("beta", 0.46F)});
}

REQUANT_LAZY value_id mel_weights(node_import& in, const node_builder& make) {
  return as_output_type(in, make, in.add_main(ops::mel_weight_matrix::name, in.inputs));
}

/// [A, B, samples, 1 or 2] -> [A, B, results, 2], or [A, B, results, 1] for a one-sided inverse.
REQUANT_LAZY value_id transform_rows(node_import& in, const node_builder& make, value_id x, value_id length,
                                     bool inverse, bool onesided) {
  const value_id matrix = make(ops::dft_matrix::name, {make.extents(x, 2), length},
                               {{"inverse", inverse ? 1 : 0}, {"onesided", onesided ? 1 : 0}});
  const value_id rows = make(ops::reshape::name, {x, make.integers({0, 0, -1})});
  const value_id product = in.add_main(ops::matmul::name, {rows, make(ops::cast_like::name, {matrix, rows})});
  return make(ops::reshape::name, {product, make.integers({0, 0, -1, inverse && onesided ? 1 : 2})});
}

/// The axis may be computed, so the signal is seen as [before it, along it, after it, parts].
REQUANT_LAZY value_id fourier_transform(node_import& in, const node_builder& make) {
  const value_id x = in.input(0);
  const value_id axis = in.has_input(2) ? make.as_extent(in.input(2))
                                        : make.integers({in.take("axis", std::int64_t{in.opset < 20 ? 1 : -2})});
  const value_id extents = make.extents(x, 0);
  const value_id before = make.slice(extents, 0, make.integers({0}), axis);
  const value_id after = make.slice(extents, 0, make(ops::add::name, {axis, make.integer(1)}), make.integers({-1}));
  const value_id grouped =
      make.reshape(x, {make(ops::reduce_prod::name, {before}), make(ops::gather::name, {extents, axis}),
                       make(ops::reduce_prod::name, {after}), make.extent(x, -1)});
  const shape swapped{0, 2, 1, 3};
  const value_id y = transform_rows(in, make, make.transpose(grouped, swapped), in.optional_input(1),
                                    in.take("inverse", false), in.take("onesided", false));
  return make.reshape(make.transpose(y, swapped), {before, make.extent(y, 2), after, make.extent(y, 3)});
}

/// (signal[B, L, parts], step, window?, frame length?)
REQUANT_LAZY value_id short_time_transform(node_import& in, const node_builder& make) {
  const value_id signal = in.input(0);
  const value_id whole = make.extent(signal, 1);
  const value_id implied = in.has_input(2) ? make.extent(in.input(2), 0) : whole;
  const value_id length = in.has_input(3) ? make.as_extent(in.input(3)) : implied;
  const value_id past_last_start = make(ops::add::name, {make(ops::sub::name, {whole, length}), make.integer(1)});
  const value_id starts = make(ops::range::name, {make.integer(0), past_last_start, make.as_extent(in.input(1))});
  const value_id positions = make(ops::add::name, {make.unsqueeze(starts, {1}), make.count_to(length)});
  value_id frames = make(ops::gather::name, {signal, positions}, {{"axis", 1}});
  if (in.has_input(2)) frames = make(ops::mul::name, {frames, make.unsqueeze(in.input(2), {1})});
  return transform_rows(in, make, frames, no_value, false, in.take("onesided", true));
}

REQUANT_LAZY rule_table<node_reader> signal_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"BlackmanWindow", spelt_out<blackman_window>}, {"DFT", spelt_out<fourier_transform>},
      {"HammingWindow", spelt_out<hamming_window>},   {"HannWindow", spelt_out<hann_window>},
      {"MelWeightMatrix", spelt_out<mel_weights>},    {"STFT", spelt_out<short_time_transform>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
