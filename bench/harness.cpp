#include "harness.hpp"

#include <benchmark/benchmark.h>

#include <ctime>
#include <map>
#include <memory>
#include <utility>

namespace requant::bench {
namespace {

double port_limit(const workload& work) {
  static std::map<std::pair<operation, isa>, double> limits;
  const auto [entry, is_new] = limits.try_emplace({work.kind, work.limit});
  if (is_new) entry->second = measure_port_limit(work.kind, work.limit);
  return entry->second;
}

void time_contender(benchmark::State& state, const workload& work, const contender& ready) {
  ready.run();  // another benchmark has had the caches since the last repetition
  const std::clock_t start = std::clock();
  while (state.KeepRunning()) {
    ready.run();
  }
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  const double rate = static_cast<double>(work.count) * static_cast<double>(state.iterations()) / seconds;

  state.SetLabel(ready.label);
  const bool has_elements = work.kind == operation::element;
  state.counters[has_elements ? "Gelements/s" : "GMAC/s"] = rate * 1e-9;
  const double reached = has_elements ? rate * work.element_bytes : rate;
  if (reached > 0 && port_limit(work) > 0) state.counters["%limit"] = 100 * reached / port_limit(work);
}

}  // namespace

void add_benchmark(const title& name, const workload& work, std::function<contender()> prepare) {
  std::string joined(name.kernel);
  for (const std::string_view part : {name.shape, name.types, name.runner}) {
    joined.append("/").append(part);
  }
  const auto body = [work, prepare = std::move(prepare),
                     ready = std::make_shared<contender>()](benchmark::State& state) {
    if (!ready->run) *ready = prepare();
    time_contender(state, work, *ready);
  };
  benchmark::RegisterBenchmark(joined.c_str(), body)->Unit(benchmark::kMicrosecond);
}

}  // namespace requant::bench
