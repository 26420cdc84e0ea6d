// Packed weights as their callers handle them: copied, stored, or forgotten.
#include <doctest/doctest.h>
#ifndef __wasi__
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

#include <requant/kernels/convolution.hpp>

#include "support/archs.hpp"

namespace requant::packed_weights_tests {
namespace {

/// 16 channels of ones through a 3x3 window of twos, padded: 16 * 2 / 32 = 1 for each pixel that the window sees.
template <class Out>
struct layer_of_twos {
  std::vector<std::int8_t> weights = std::vector<std::int8_t>(16 * 3 * 3 * 16, 2);
  std::vector<multiplier> scales{multiplier::nearest(1.0 / 32)};
  std::vector<std::uint8_t> x = std::vector<std::uint8_t>(6 * 6 * 16, 1);

  kernels::convolution_parameters<quint<8>, qint<8>, Out> parameters() const {
    const auto axis = window_axis::sliding(6, 3, 1, 1, 1);
    return {.shape = {.space = {.height = axis, .width = axis}, .input_channels = 16, .output_channels = 16},
            .weights = weights,
            .scales = scales};
  }
};

template <class Out, class Arch>
void check_copies() {
  const layer_of_twos<Out> layer;
  const kernels::convolution<quint<8>, qint<8>, Out, arithmetic::exact, Arch> kernel(layer.parameters());
  std::vector<std::byte> packed(kernel.packed_bytes());
  std::vector<std::byte> scratch(kernel.scratch_bytes());
  kernel.pack(layer.parameters(), packed);

  std::vector<std::byte> room(packed.size() + 64);
  for (std::size_t offset = 0; offset < 64; offset += 8) {
    const std::span<std::byte> copy = std::span(room).subspan(offset, packed.size());
    std::ranges::copy(packed, copy.begin());
    std::vector<storage_t<Out>> y(layer.x.size());
    kernel.run(layer.x, copy, y, scratch);
    CHECK(y[0] == 4);
    CHECK(y[16] == 6);
    CHECK(y[7 * 16 + 15] == 9);
  }
}

}  // namespace

TEST_CASE("packed weights work wherever they are copied to") {
  test::for_each_arch([]<class Arch>(Arch) {
    check_copies<quint<8>, Arch>();
    check_copies<qint<16>, Arch>();
  });
}

TEST_CASE("packed weights are recognised only by the layer that they were made for") {
  using convolution = kernels::convolution<quint<8>, qint<8>, quint<8>>;
  layer_of_twos<quint<8>> layer;
  const convolution kernel(layer.parameters());
  std::vector<std::byte> packed(kernel.packed_bytes());
  CHECK(!kernel.is_packed(packed));
  kernel.pack(layer.parameters(), packed);
  CHECK(convolution(layer.parameters()).is_packed(packed));
  CHECK(!kernel.is_packed(std::span(packed).first(packed.size() - 1)));

  layer.weights[100] = 1;
  CHECK(!convolution(layer.parameters()).is_packed(packed));
}

#ifndef __wasi__  // which has no processes
TEST_CASE("running without packing fails an assertion") {
  const layer_of_twos<quint<8>> layer;
  const kernels::convolution<quint<8>, qint<8>, quint<8>> kernel(layer.parameters());
  const std::vector<std::byte> never_packed(kernel.packed_bytes());
  std::vector<std::byte> scratch(kernel.scratch_bytes());
  std::vector<std::uint8_t> y(layer.x.size());

  const pid_t child = ::fork();
  if (child == 0) {
    const rlimit no_dump{0, 0};
    ::setrlimit(RLIMIT_CORE, &no_dump);
    std::signal(SIGABRT, SIG_DFL);
    ::close(STDERR_FILENO);
    kernel.run(layer.x, never_packed, y, scratch);
    std::_Exit(0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT));
}
#endif

}  // namespace requant::packed_weights_tests
