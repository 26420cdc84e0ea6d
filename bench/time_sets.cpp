// Times a .rq model on each available instruction set, where the command cannot be built. See webassembly.sh.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/session.hpp>

#include "support/bare_programs.hpp"

namespace {

using namespace requant;

/// The median of a second's runs, which is long enough for an engine to have compiled the hot loops at its best.
double milliseconds(session& model, const std::vector<tensor>& inputs) {
  using clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (const auto end = clock::now() + std::chrono::seconds(1); times.size() < 5 || clock::now() < end;) {
    const auto start = clock::now();
    model.run(inputs);
    times.push_back(std::chrono::duration<double, std::milli>(clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::puts("usage: time-sets MODEL.rq");
    return 2;
  }
  const graph model = from_rq(test::contents_of(words[1]));
  const std::vector<tensor> inputs = test::scattered_sample(model);
  for (const isa set : available_isas()) {
    session planned(model, {.instruction_set = set});
    std::printf("%-12s %8.3f ms\n", to_string(set).data(), milliseconds(planned, inputs));
  }
}
