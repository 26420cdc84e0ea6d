// Loops over a run of floats: whole vectors first, then single lanes, with one body for both.
#pragma once

#include <cstddef>

#include <requant/simd/float_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Where a loop stands. `at(x)` loads the lanes of `x` from there.
template <class Arch>
struct float_cursor {
  using lanes = float_lanes<Arch>;

  std::size_t index;

  typename lanes::type operator()(const float* source) const noexcept { return lanes::load(source + index); }
  void store(float* target, typename lanes::type values) const noexcept { lanes::store(target + index, values); }
};

/// y = body(at) at every position.
template <class Arch, class Body>
REQUANT_ALWAYS_INLINE void fill_floats(float* y, std::size_t count, const Body& body) noexcept {
  using lanes = float_lanes<Arch>;
  std::size_t i = 0;
  for (; i + lanes::count <= count; i += lanes::count) {
    lanes::store(y + i, body(float_cursor<Arch>{i}));
  }
  for (; i < count; ++i) {
    y[i] = body(float_cursor<scalar>{i});
  }
}

/// The sum of body(at). Partial sums move to a double often enough for long runs to lose nothing.
template <class Arch, class Body>
REQUANT_ALWAYS_INLINE double sum_floats(std::size_t count, const Body& body) noexcept {
  double total = 0;
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    using lanes = float_lanes<Arch>;
    while (i + lanes::count <= count) {
      typename lanes::type partial(0.0F);
      for (int step = 0; step < 32 && i + lanes::count <= count; ++step, i += lanes::count) {
        partial += body(float_cursor<Arch>{i});
      }
      total += sum_lanes(partial);
    }
  }
  for (; i < count; ++i) {
    total += body(float_cursor<scalar>{i});
  }
  return total;
}

}  // namespace requant::detail::inline REQUANT_TARGET
