// Integer matrix products and convolutions, from codes to codes, with weights that are already packed.
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <requant/graph/aligned_buffer.hpp>
#include <requant/kernels/convolution.hpp>

#include "harness.hpp"
#include "layers.hpp"

namespace requant::bench {
namespace {

template <class Weight, class Code, class Arch>
contender prepare_layer(const convolution_shape& shape, spread kind) {
  const std::vector<storage_t<Weight>> weights = make_weights<Weight>(shape, kind);
  const std::vector scales(shape.output_channels, multiplier::nearest(output_ratio<Weight>(shape)));
  const kernels::convolution_parameters<Code, Weight, Code> parameters{
      .shape = shape, .weights = weights, .scales = scales};
  const kernels::convolution<Code, Weight, Code, arithmetic::exact, Arch> kernel(parameters);
  const auto packed = std::make_shared<detail::aligned_buffer>(kernel.packed_bytes());
  kernel.pack(parameters, packed->bytes());

  const auto x = random_elements<storage_t<Code>>(shape.input_size());
  std::vector<storage_t<Code>> y(shape.output_size());
  std::vector<std::byte> scratch(kernel.scratch_bytes());
  return {[=]() mutable { kernel.run(x, packed->bytes(), y, scratch); }, std::string(kernel.name())};
}

template <class Weight, class Code>
void add_layer(const named_layer& layer, std::string_view types, spread kind = spread::gaussian) {
  for (const isa set : compiled_isas) {
    const auto prepare = detail::visit_isa(set, []<class Arch>(Arch) { return &prepare_layer<Weight, Code, Arch>; });
    add_benchmark({layer.kernel, layer.name, types, to_string(set)},
                  {operation::integer_product, layer.products(), set}, [=] { return prepare(layer.shape, kind); });
  }
}

[[maybe_unused]] const bool added_dense_kernels = [] {
  for (const named_layer& layer : layers) {
    add_layer<qint<8>, quint<8>>(layer, "w8a8");
    add_layer<qint<8>, quint<8>>(layer, "w8a8-laplace", spread::laplace);
    add_layer<qint<4>, quint<8>>(layer, "w4a8");
    add_layer<qint<8>, quint<16>>(layer, "w8a16");
    add_layer<qint<16>, quint<16>>(layer, "w16a16");
  }
  return true;
}();

}  // namespace
}  // namespace requant::bench
