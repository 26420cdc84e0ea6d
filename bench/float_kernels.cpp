// The float convolution and matrix product.
#include <vector>

#include <requant/kernels/float_convolution.hpp>

#include "harness.hpp"
#include "layers.hpp"

namespace requant::bench {
namespace {

template <class Arch>
contender prepare_float_layer(const convolution_shape& shape) {
  const kernels::float_convolution<Arch> kernel(shape, 0, 6);
  std::vector<float> packed(kernel.packed_size());
  kernel.pack(random_elements<float>(shape.weight_size()), {}, packed);

  const auto x = random_elements<float>(shape.input_size());
  std::vector<float> y(shape.output_size());
  std::vector<float> scratch(kernel.scratch_size());
  return {[=]() mutable { kernel.run(x, packed, y, scratch); }};
}

[[maybe_unused]] const bool added_float_kernels = [] {
  for (const named_layer& layer : layers) {
    for (const isa set : compiled_isas) {
      const auto prepare = detail::visit_isa(set, []<class Arch>(Arch) { return &prepare_float_layer<Arch>; });
      add_benchmark({layer.kernel, layer.name, "float", to_string(set)},
                    {operation::float_product, layer.products(), set}, [=] { return prepare(layer.shape); });
    }
  }
  return true;
}();

}  // namespace
}  // namespace requant::bench
