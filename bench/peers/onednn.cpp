// oneDNN 3's convolution of uint8 by int8 on one thread. Without VNNI its sums can saturate in int16.
#include <oneapi/dnnl/dnnl.hpp>

#include <cstdint>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "../harness.hpp"
#include "../layers.hpp"

// Declared here, since one compiler cannot always read another's <omp.h>.
extern "C" void omp_set_num_threads(int count);

namespace requant::bench {
namespace {

using dnnl::memory;
using type = memory::data_type;
using layout = memory::format_tag;

memory::dims extents(auto... sizes) { return {static_cast<memory::dim>(sizes)...}; }

template <class T>
memory filled(const memory::desc& description, const dnnl::engine& engine, const std::vector<T>& elements) {
  memory made(description, engine);
  std::memcpy(made.get_data_handle(), elements.data(), elements.size() * sizeof(T));
  return made;
}

contender prepare_layer(const convolution_shape& shape) {
  omp_set_num_threads(1);
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);

  const window_axis& height = shape.space.height;
  const window_axis& width = shape.space.width;
  const memory::desc x(extents(shape.batch, shape.input_channels, height.input, width.input), type::u8, layout::nhwc);
  const memory::desc y(extents(shape.batch, shape.output_channels, height.output, width.output), type::u8,
                       layout::nhwc);
  const bool has_groups = shape.groups > 1;
  memory::dims kernel = extents(shape.group_outputs(), shape.group_inputs(), height.kernel, width.kernel);
  if (has_groups) kernel.insert(kernel.begin(), static_cast<memory::dim>(shape.groups));
  const memory::dims padding = extents(height.padding, width.padding);

  // There is a scale for each output channel. Grouped weights spread those channels over their first two axes.
  dnnl::primitive_attr attributes;
  attributes.set_scales_mask(DNNL_ARG_WEIGHTS, has_groups ? 0b11 : 0b1);
  const memory scales = filled({extents(shape.output_channels), type::f32, layout::x}, engine,
                               std::vector(shape.output_channels, static_cast<float>(output_ratio<qint<8>>(shape))));
  const dnnl::convolution_forward::primitive_desc plan(
      engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, x,
      memory::desc(kernel, type::s8, layout::any), y, extents(height.stride, width.stride), padding, padding,
      attributes);

  memory weights =
      filled({kernel, type::s8, has_groups ? layout::gohwi : layout::ohwi}, engine, make_weights<qint<8>>(shape));
  memory packed(plan.weights_desc(), engine);
  dnnl::reorder(weights, packed).execute(stream, weights, packed);

  const dnnl::convolution_forward convolution(plan);
  const std::unordered_map<int, memory> arguments{
      {DNNL_ARG_SRC, filled(x, engine, random_elements<std::uint8_t>(shape.input_size()))},
      {DNNL_ARG_WEIGHTS, packed},
      {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, scales},
      {DNNL_ARG_DST, memory(y, engine)}};
  return {[engine, stream, convolution, arguments] { convolution.execute(stream, arguments); }, plan.impl_info_str()};
}

[[maybe_unused]] const bool registered = [] {
  for (const named_layer& layer : layers) {
    add_benchmark({layer.kernel, layer.name, "w8a8", "onednn"}, {operation::integer_product, layer.products()},
                  [&layer] { return prepare_layer(layer.shape); });
  }
  return true;
}();

}  // namespace
}  // namespace requant::bench
