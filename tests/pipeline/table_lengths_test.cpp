// How long the quantizer makes the tables of 16-bit functions.
#include <cmath>
#include <cstddef>
#include <vector>

#include <doctest/doctest.h>

#include <requant/quantize/quantize.hpp>

#include "support/literals.hpp"
#include "support/networks.hpp"

namespace requant::test::table_lengths {
namespace {

TEST_CASE("a table whose range an outlier stretches is still close near zero") {
  network net;
  const graph model = net.ending_in({net.add("Swish", {net.input({64})})});
  std::vector<std::vector<tensor>> all(32);
  for (std::vector<tensor>& sample : all) {
    sample = {net.noise({64})};
    sample[0].values<float>()[0] = 256;
  }
  sample_list samples(all);
  const graph integers = quantize(model, samples, {.scheme = "w8a16"}).model;
  const float step = integers.values[integers.nodes.back().inputs[0]].quantized->per_tensor().scale;

  // Half a step each for rounding the input and the output. Entries half a unit apart would add two more.
  const tensor x = net.noise({64});
  const tensor y = session(integers).run(std::vector{x})[0];
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double real = x.values<float>()[i];
    CHECK(std::abs(y.values<float>()[i] - real / (1 + std::exp(-real))) < 1.3 * step);
  }
}

}  // namespace
}  // namespace requant::test::table_lengths
