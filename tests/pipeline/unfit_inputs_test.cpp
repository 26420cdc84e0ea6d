// Samples that a model cannot be calibrated on, or cannot take.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include <requant/evaluate/clipping.hpp>
#include <requant/kernels/table/bytes.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/context.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/nan_inputs.hpp>

#include "support/networks.hpp"

namespace requant::test::pipeline_tests {
namespace {

graph small_layer(network& net) { return net.ending_in({net.add("Linear", {net.input({1, 4}), net.weights({2, 4})})}); }

std::vector<tensor> four(float a, float b, float c, float d) { return {tensor({1, 4}, std::vector{a, b, c, d})}; }

}  // namespace

TEST_CASE("calibration data in which nothing varies is refused, with the input's name") {
  network net;
  const graph model = small_layer(net);
  sample_list sevens({four(7, 7, 7, 7), four(7, 7, 7, 7)});
  CHECK_THROWS_WITH(quantize(model, sevens), doctest::Contains("nothing varies: input 'x0' is always 7"));
  CHECK_THROWS_WITH(calibrate(model, sevens), doctest::Contains("input 'x0' is always 7"));
  CHECK(float_nodes(quantize(model, sevens, {.allows_constant_data = true}).model).empty());

  sample_list levels({four(7, 7, 7, 7), four(8, 8, 8, 8)});
  CHECK(quantize(model, levels).sqnr_db > 30);
}

TEST_CASE("one input may be constant while another varies") {
  network net;
  const value_id x = net.input({1, 4});
  const graph model = net.ending_in({net.add("Add", {x, net.input({1, 4})})});
  sample_list data({{four(1, 2, 3, 4)[0], four(0, 0, 0, 0)[0]}});
  CHECK(quantize(model, data).sqnr_db > 30);
}

TEST_CASE("a quantized model refuses NaN by the input's name, and a float one passes it on") {
  network net;
  const graph model = small_layer(net);
  sample_list data = net.samples(4, {1, 4});
  const graph integers = quantize(model, data).model;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  CHECK_THROWS_WITH(session(integers).run(four(0, 0, 0, NAN)), doctest::Contains("input 'x0' holds NaN"));
  CHECK(std::isfinite(session(integers).run(four(0, infinity, -infinity, 0))[0].values<float>()[0]));
  CHECK(std::isnan(session(model).run(four(0, 0, 0, NAN))[0].values<float>()[0]));

  const plan planned(integers, declared_shapes(integers));
  context running(planned);
  std::ranges::fill(running.input<float>(0), -NAN);
  CHECK_THROWS_WITH(running.run(), doctest::Contains("input 'x0' holds NaN"));
}

TEST_CASE("NaN is found at any position, in every floating-point type") {
  for (const isa set : available_isas()) {
    const auto holds_nan = detail::kernels_for<detail::nan_kernels>(set).holds_nan;
    for (const dtype type : {dtype::float16, dtype::bfloat16, dtype::float32, dtype::float64}) {
      std::vector<float> numbers(150, -std::numeric_limits<float>::infinity());
      CHECK(!holds_nan(type, detail::converted(detail::vector_tensor(numbers), type).bytes()));
      for (float& number : numbers) {
        number = NAN;
        CHECK(holds_nan(type, detail::converted(detail::vector_tensor(numbers), type).bytes()));
        number = 1;
      }
    }
  }
}

TEST_CASE("clipped numbers are counted, and are excessive only beyond what calibration saw") {
  network net;
  const graph model = small_layer(net);
  sample_list data({four(0, 0.25F, 0.5F, 1)});
  clipping_meter meter(quantize(model, data, {.calibration = calibrator_called("extrema")}).model);
  meter.add(data.sample(0));
  CHECK(meter.counts()[0].clipped == 0);
  CHECK(!meter.counts()[0].is_excessive());
  meter.add(four(-3, 0.5F, 128, 255));
  const input_clipping counted = meter.counts()[0];
  CHECK(counted.name == "x0");
  CHECK(counted.elements == 8);
  CHECK(counted.clipped == 3);
  CHECK(counted.seen == real_range{-3, 255});
  CHECK(counted.is_excessive());

  clipping_meter halved(
      quantize(model, data, {.scheme = "w8a8", .calibration = calibrator_called("scaled-extrema:0.4")}).model);
  halved.add(data.sample(0));
  CHECK(halved.counts()[0].clipped == 2);
  CHECK(halved.counts()[0].unforeseen == 0);
  CHECK(!halved.counts()[0].is_excessive());
  CHECK(clipping_meter(model).counts().empty());
}

}  // namespace requant::test::pipeline_tests
