// How a model is written as ONNX.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant {

/// The runtime that is to load the file. Every form is standard ONNX, but each runtime is right or fast only on some.
enum class onnx_consumer : std::uint8_t { onnxruntime, openvino, tensorrt };

struct onnx_options {
  onnx_consumer consumer = onnx_consumer::onnxruntime;

  /// A larger model keeps its weights in a second file, whose name is the model's with ".data" added. No protobuf
  /// reader takes 2 GiB.
  std::size_t most_bytes_in_one_file = 2'000'000'000;
};

namespace detail {

inline constexpr auto onnx_consumer_names = std::to_array<std::string_view>({"onnxruntime", "openvino", "tensorrt"});

}  // namespace detail
}  // namespace requant
