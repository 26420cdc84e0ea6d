// Quantizing and dequantizing whole constants.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/graph/quantization.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

REQUANT_LAZY tensor quantize_tensor(const tensor& reals, const quantization& quantized) {
  check_fits(quantized, reals.extents());
  const std::vector<float> numbers = to_vector<float>(reals);
  tensor codes(quantized.storage(), reals.extents());
  visit_dtype(codes.type(), [&]<class Code>(std::type_identity<Code>) {
    if constexpr (std::is_integral_v<Code>) {
      const std::span<Code> out = codes.values<Code>();
      for_each_run(quantized, reals.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
        for (std::size_t i = first; i < first + count; ++i) {
          out[i] = static_cast<Code>(map.quantize(numbers[i], quantized.codes));
        }
      });
    }
  });
  return codes;
}

REQUANT_LAZY tensor dequantize_tensor(const tensor& codes, const quantization& quantized) {
  check_fits(quantized, codes.extents());
  tensor reals = converted(codes, dtype::float32);
  const std::span<float> out = reals.values<float>();
  for_each_run(quantized, codes.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
    for (float& number : out.subspan(first, count)) {
      number = (number - static_cast<float>(map.zero_point)) * map.scale;
    }
  });
  return reals;
}

}  // namespace requant::detail
