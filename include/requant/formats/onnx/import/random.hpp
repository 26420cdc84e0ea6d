// Import rules for random numbers. Each is arithmetic on a Noise, which is the same in every run.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <requant/core/crc32.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// A node without a seed gets one from its name, so that two nodes do not draw alike. A float holds its 24 bits.
REQUANT_LAZY value_id draw(node_import& in, const node_builder& make, const std::string& distribution,
                           value_id extents) {
  const auto seed_of_name = static_cast<float>(crc32_of(std::as_bytes(std::span(in.name))) >> 8);
  return make.main(ops::noise::name, {extents},
                   {{"distribution", distribution}, {"seed", in.take("seed", seed_of_name)}});
}

/// The type that the attribute `dtype` names, or else `fallback`.
REQUANT_LAZY dtype drawn_type(node_import& in, dtype fallback) {
  return widened(in.attributes.contains("dtype") ? native_dtype(in.take("dtype", std::int64_t{0})) : fallback);
}

/// The type of input 0, if it is a float64 that is declared as one. Any other real is a float32 by now.
REQUANT_LAZY dtype real_type_of_input(const node_import& in) {
  const bool is_double = in.has_input(0) && in.builder().model.values[in.input(0)].type == dtype::float64;
  return is_double ? dtype::float64 : dtype::float32;
}

/// offset + factor * noise, in the shape of the input if there is one, or else in that of the attribute.
REQUANT_LAZY value_id scaled_noise(node_import& in, const node_builder& make, const std::string& distribution,
                                   float offset, float factor) {
  require(in.has_input(0) || in.attributes.contains("shape"), "attribute 'shape' is missing");
  const dtype type = drawn_type(in, real_type_of_input(in));
  require(is_floating(type), "attribute 'dtype' cannot be ", type);
  const value_id extents = in.has_input(0) ? make.extents(in.input(0), 0) : make.integers(in.take("shape", shape{}));
  const value_id scaled = make(ops::mul::name, {draw(in, make, distribution, extents), make.real(factor)});
  const value_id numbers = make(ops::add::name, {scaled, make.real(offset)});
  return type == dtype::float32 ? numbers : make.cast(numbers, type);
}

REQUANT_LAZY value_id random_normal(node_import& in, const node_builder& make) {
  const float mean = in.take("mean", 0.0F);
  return scaled_noise(in, make, "normal", mean, in.take("scale", 1.0F));
}

REQUANT_LAZY value_id random_uniform(node_import& in, const node_builder& make) {
  const float low = in.take("low", 0.0F);
  return scaled_noise(in, make, "uniform", low, in.take("high", 1.0F) - low);
}

REQUANT_LAZY value_id bernoulli(node_import& in, const node_builder& make) {
  const value_id chances = make.cast(in.input(0), dtype::float32);
  const value_id hits = make(ops::less::name, {draw(in, make, "uniform", make.extents(chances, 0)), chances});
  return make.cast(hits, drawn_type(in, real_type_of_input(in)));
}

/// The greatest of logits plus Gumbel noise falls on each class with the probability that Softmax gives it. Unlike a
/// running sum of probabilities, this loses no rare class to rounding.
REQUANT_LAZY value_id multinomial(node_import& in, const node_builder& make) {
  const std::int64_t samples = in.take("sample_size", std::int64_t{1});
  require(samples > 0, "attribute 'sample_size' must be positive");
  const dtype type = drawn_type(in, dtype::int32);
  require(type == dtype::int32 || type == dtype::int64, "attribute 'dtype' cannot be ", type);
  const value_id logits = make.cast(in.input(0), dtype::float32);
  const value_id extents = make.concat({make.extent(logits, 0), make.integers({samples}), make.extent(logits, 1)});
  const value_id scores = make(ops::add::name, {make.unsqueeze(logits, {1}), draw(in, make, "gumbel", extents)});
  return make.cast(make(ops::arg_max::name, {scores}, {{"axis", 2}, {"keepdims", 0}}), type);
}

REQUANT_LAZY rule_table<node_reader> random_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"Bernoulli", spelt_out<bernoulli>},          {"Multinomial", spelt_out<multinomial>},
      {"RandomNormal", spelt_out<random_normal>},   {"RandomNormalLike", spelt_out<random_normal>},
      {"RandomUniform", spelt_out<random_uniform>}, {"RandomUniformLike", spelt_out<random_uniform>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
