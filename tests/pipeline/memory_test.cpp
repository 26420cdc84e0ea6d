// What a planned model does with memory. This file replaces the global operator new, to count its calls.
#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

#include <requant/model_files.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/context.hpp>
#include <requant/runtime/planner.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "support/lowered_limits.hpp"
#include "support/networks.hpp"
#include "support/temporary_folder.hpp"

namespace {

std::atomic<std::size_t> allocations;

}  // namespace

void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes == 0 ? 1 : bytes)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace requant::test::pipeline_tests {
namespace {

const shape large_image{1, 3, 24, 24};

/// Convolutions with a residual sum, a concat and a resize, then a block of attention.
graph mixed_network(network& net) {
  const attribute_map same{{"pads", shape{1, 1, 1, 1}}};
  const value_id stem = net.add("Relu", {net.conv(net.input(large_image), {16, 3, 3, 3}, same)});
  const value_id residual = net.add("Add", {net.conv(stem, {16, 3, 3, 16}, same), stem});
  const value_id gated =
      net.add("Sigmoid", {net.conv(residual, {16, 3, 3, 1}, {{"group", std::int64_t{16}}, *same.begin()})});
  const value_id joined = net.add("Concat", {net.add("Mul", {gated, residual}), stem}, {{"axis", std::int64_t{1}}});
  const value_id halved =
      net.add("Resize", {joined, no_value, no_value, net.integers({1, 32, 6, 6})}, {{"mode", "linear"}});
  const value_id rows = net.add("Reshape", {halved, net.integers({32, 36})});
  const value_id tokens = net.add("LayerNormalization", {rows, net.weights({36})});
  const value_id scores = net.add("MatMul", {tokens, tokens}, {{"transpose_b", std::int64_t{1}}});
  return net.ending_in({net.add("MatMul", {net.add("Softmax", {scores}), tokens})});
}

}  // namespace

TEST_CASE("a run allocates nothing, and the arena is little more than what is live at once") {
  network net;
  graph in_float = mixed_network(net);
  optimize(in_float);
  sample_list data = net.samples(2, large_image);
  thread_pool threads(2);
  for (const graph& model : {in_float, quantize(in_float, data, {.scheme = "w8a8"}).model,
                             quantize(in_float, data, {.scheme = "w4a16"}).model}) {
    const plan planned(model, std::array{large_image}, {.threads = &threads});
    context running(planned, &threads);
    const std::size_t before = allocations;
    running.run();
    CHECK(allocations == before);

    const auto code = detail::plan_graph(detail::share_checked(model), std::array{large_image},
                                         detail::settings_for({}, builtin_operators()));
    CHECK(10 * code->tensor_bytes <= 12 * code->live_tensor_bytes);
  }
}

TEST_CASE("each model that is read has the memory limit to itself") {
  const temporary_folder folder;
  network net;
  const graph model = net.ending_in({net.add("Mul", {net.input({10'000}), net.weights({10'000})})});
  for (const char* name : {"model.onnx", "model.txt", "model.rq"}) {
    INFO(name);
    save_model(model, folder / name);
    const lowered_limits limits({.memory_bytes = 200'000});  // five times the weights
    std::vector<graph> held;
    while (held.size() < 10) {
      REQUIRE_NOTHROW(held.push_back(load_model(folder / name)));
    }
  }
}

}  // namespace requant::test::pipeline_tests
