// How every benchmark is named, prepared and scored, whether it times this library or a peer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/core/isa.hpp>
#include <requant/core/named_choices.hpp>

namespace requant::bench {

/// Work that is ready to be timed. `run` owns its buffers.
struct contender {
  std::function<void()> run;
  std::string label{};  ///< the kernel that was chosen, where there is a choice
};

/// Becomes KERNEL/SHAPE/TYPES/RUNNER. The runner is an instruction set of this library's, or a peer.
struct title {
  std::string_view kernel;
  std::string_view shape;
  std::string_view types;
  std::string_view runner;
};

enum class operation : std::uint8_t { element, integer_product, float_product };

/// What one run does.
struct workload {
  operation kind;
  std::size_t count;
  isa limit = isa::best;     ///< whose limit it is measured against
  double element_bytes = 0;  ///< what an element-wise kernel reads and writes for each; 0 if it has no limit
};

/// Registers a benchmark. `prepare` is called at most once, however many repetitions there are, and is not timed.
void add_benchmark(const title& name, const workload& work, std::function<contender()> prepare);

/// The products a second of a loop that does nothing but exact multiply-adds. For elements, the bytes a second that a
/// copy within the first-level cache reads and writes. Zero on `scalar`.
double measure_port_limit(operation kind, isa set);

/// The size of the element-wise benchmarks: whole rows of 128, within the first-level cache.
inline constexpr std::size_t cached_elements = 6144;

/// The same elements for every contender: integers over their whole range, or floats in [0, 16).
template <class T>
std::vector<T> random_elements(std::size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<T> elements(count);
  std::ranges::generate(elements, [&] { return static_cast<T>(std::is_integral_v<T> ? random() : random() % 16); });
  return elements;
}

/// Registers `kernel(x, y)` on whole rows of `length` random elements.
template <class In, class Out>
void add_rows(const title& name, std::size_t length,
              const std::function<void(std::span<const In>, std::span<Out>)>& kernel,
              double element_bytes = sizeof(In) + sizeof(Out)) {
  const std::size_t count = detail::round_up(cached_elements, length);
  add_benchmark(name, {operation::element, count, isa_called(name.runner), element_bytes}, [=] {
    const auto x = random_elements<In>(count);
    std::vector<Out> y(count);
    return contender{[=]() mutable { kernel(x, y); }};
  });
}

}  // namespace requant::bench
