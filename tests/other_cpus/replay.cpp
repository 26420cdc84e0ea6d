// Runs whole models on every instruction set that this CPU is offered.
//
//   replay SET FILE...
//
// SET is the one that the library must choose. A FILE is a member of tests/pinned/runs.npz, which holds its results, or
// a .rq model, whose results are taken from `scalar`.
#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/runtime/builtin.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/session.hpp>

#include "support/bare_programs.hpp"
#include "support/recorded_run.hpp"

namespace {

using namespace requant;

/// The elements of a .npy file of version 1.
std::span<const std::byte> array_bytes(std::span<const std::byte> file) {
  return file.subspan(10 + std::to_integer<std::size_t>(file[8]) + 256 * std::to_integer<std::size_t>(file[9]));
}

/// Within 40 dB: the last bit of a float sum can move a code that follows it by a step.
bool is_near(const tensor& found, const tensor& expected) {
  if (found == expected) return true;
  if (found.type() != dtype::float32 || found.extents() != expected.extents()) return false;
  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const double wanted = expected.values<float>()[i];
    const double miss = found.values<float>()[i] - wanted;
    signal += wanted * wanted;
    noise += miss * miss;
  }
  return noise <= 1e-4 * signal;
}

/// Whether floats are computed, and not only converted or moved. `float_nodes` would need exceptions.
bool computes_floats(const graph& model) {
  const auto is_float = [&](value_id id) {
    return id != no_value && is_floating(model.values[id].type) && !model.values[id].quantized;
  };
  return std::ranges::any_of(model.nodes, [&](const node& step) {
    const bool converts = step.is<ops::quantize, ops::dequantize>();
    return !converts && !builtin_operators().has(step, trait::moves_data) &&
           std::ranges::any_of(step.outputs, is_float);
  });
}

struct tally {
  int exact = 0;
  int near = 0;
  int failed = 0;
};

void compare(const char* name, const graph& model, std::span<const tensor> inputs, const std::vector<tensor>& expected,
             tally& models) {
  const bool has_floats = computes_floats(model);
  for (const isa set : available_isas()) {
    const std::vector<tensor> found = session(model, {.instruction_set = set}).run(inputs);
    if (has_floats ? std::ranges::equal(found, expected, is_near) : found == expected) continue;
    std::printf("FAILED: %s on %s\n", name, to_string(set).data());
    ++models.failed;
    return;
  }
  ++(has_floats ? models.near : models.exact);
}

void replay(const char* path, tally& models) {
  const std::vector<std::byte> file = test::contents_of(path);
  if (std::string_view(path).ends_with(".npy")) {
    const test::recorded_run run(from_rq(array_bytes(file)));
    return compare(path, run.model, run.inputs, run.expected, models);
  }
  const graph model = from_rq(file);
  const std::vector<tensor> inputs = test::scattered_sample(model);
  compare(path, model, inputs, session(model, {.instruction_set = isa::scalar}).run(inputs), models);
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::puts("usage: replay SET FILE...");
    return 2;
  }
  std::string sets;
  for (const isa set : available_isas()) {
    sets.append(" ").append(to_string(set));
  }
  if (to_string(available_isas().front()) != words[1]) {
    std::printf("FAILED: the library should choose %s, but offers:%s\n", words[1], sets.c_str());
    return EXIT_FAILURE;
  }
  tally models;
  for (const char* path : std::span(words + 2, words + count)) {
    replay(path, models);
  }
  std::printf("On%s: %d models give their bits, %d with floats come near, and %d fail\n", sets.c_str(), models.exact,
              models.near, models.failed);
  return models.failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
