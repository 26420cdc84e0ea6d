// XNNPACK's 8-bit operators on one thread. Its sums are exact.
#include <xnnpack.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "../harness.hpp"
#include "../layers.hpp"

namespace requant::bench {
namespace {

void check(xnn_status status) {
  if (status != xnn_status_success) throw std::runtime_error("XNNPACK failed with status " + std::to_string(status));
}

/// An operator with the buffers that it points into. Inputs have the slack that XNNPACK may read.
template <class Code>
struct bound_operator {
  std::vector<Code> x;
  std::vector<Code> other;
  std::vector<Code> y;
  xnn_operator_t handle = nullptr;

  ~bound_operator() { xnn_delete_operator(handle); }
};

/// `set_up(bound)` creates the operator and binds it to the buffers.
template <class Code>
contender prepare(std::size_t inputs, std::size_t outputs, const auto& set_up) {
  check(xnn_initialize(nullptr));
  const auto bound = std::make_shared<bound_operator<Code>>();
  bound->x = random_elements<Code>(inputs + XNN_EXTRA_BYTES);
  bound->y.resize(outputs);
  set_up(*bound);
  return {[bound] { check(xnn_run_operator(bound->handle, nullptr)); }};
}

contender prepare_layer(const convolution_shape& shape) {
  return prepare<std::int8_t>(shape.input_size(), shape.output_size(), [&](auto& bound) {
    const window_axis& axis = shape.space.width;  // windows are square
    const auto padding = static_cast<std::uint32_t>(axis.padding);
    const auto side = static_cast<std::uint32_t>(axis.kernel);
    const auto stride = static_cast<std::uint32_t>(axis.stride);
    const std::vector scales(shape.output_channels, static_cast<float>(output_ratio<qint<8>>(shape)));
    const std::vector<std::int32_t> bias(shape.output_channels);
    check(xnn_create_convolution2d_nhwc_qc8(padding, padding, padding, padding, side, side, stride, stride, 1, 1,
                                            static_cast<std::uint32_t>(shape.groups), shape.group_inputs(),
                                            shape.group_outputs(), shape.input_channels, shape.output_channels, 0, 1.0F,
                                            scales.data(), make_weights<qint<8>>(shape).data(), bias.data(), 0, 1.0F,
                                            INT8_MIN, INT8_MAX, 0, &bound.handle));
    check(xnn_setup_convolution2d_nhwc_qc8(bound.handle, shape.batch, shape.space.height.input, axis.input,
                                           bound.x.data(), bound.y.data(), nullptr));
  });
}

contender prepare_addition() {
  return prepare<std::uint8_t>(cached_elements, cached_elements, [](auto& bound) {
    bound.other = random_elements<std::uint8_t>(bound.x.size(), 2);
    check(xnn_create_add_nd_qu8(0, 0.02F, 0, 0.03F, 0, 0.045F, 0, UINT8_MAX, 0, &bound.handle));
    check(xnn_setup_add_nd_qu8(bound.handle, 1, &cached_elements, 1, &cached_elements, bound.x.data(),
                               bound.other.data(), bound.y.data(), nullptr));
  });
}

/// Its 8-bit sigmoid is a table of 256 entries.
contender prepare_table() {
  return prepare<std::uint8_t>(cached_elements, cached_elements, [](auto& bound) {
    check(xnn_create_sigmoid_nc_qu8(1, 1, 1, 128, 1.0F / 16, 0, 1.0F / 256, 0, UINT8_MAX, 0, &bound.handle));
    check(xnn_setup_sigmoid_nc_qu8(bound.handle, cached_elements, bound.x.data(), bound.y.data(), nullptr));
  });
}

contender prepare_softmax() {
  constexpr std::size_t length = 128;
  return prepare<std::uint8_t>(cached_elements, cached_elements, [](auto& bound) {
    check(xnn_create_softmax_nc_qu8(length, length, length, 24.0F / 256, 0, 1.0F / 256, 0, &bound.handle));
    check(xnn_setup_softmax_nc_qu8(bound.handle, cached_elements / length, bound.x.data(), bound.y.data(), nullptr));
  });
}

[[maybe_unused]] const bool registered = [] {
  for (const named_layer& layer : layers) {
    add_benchmark({layer.kernel, layer.name, "w8a8", "xnnpack"}, {operation::integer_product, layer.products()},
                  [&layer] { return prepare_layer(layer.shape); });
  }
  constexpr workload elements{operation::element, cached_elements};
  add_benchmark({"add", "flat", "a8", "xnnpack"}, elements, prepare_addition);
  add_benchmark({"table", "flat", "a8", "xnnpack"}, elements, prepare_table);
  add_benchmark({"softmax", "128", "a8", "xnnpack"}, elements, prepare_softmax);
  return true;
}();

}  // namespace
}  // namespace requant::bench
