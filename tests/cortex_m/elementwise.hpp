// The sums, rescalings, tables and pools of `best_arch` against those of `scalar`.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/kernels/add.hpp>
#include <requant/kernels/lookup.hpp>
#include <requant/kernels/multiply.hpp>
#include <requant/kernels/pooling.hpp>
#include <requant/kernels/requantize.hpp>

#include "cortex_m/tally.hpp"

namespace requant::test {

/// `run(Arch{}, y)` fills `count` codes.
template <quantized_type Out>
void compare_sets(tally& results, const char* kernel, std::size_t count, const auto& run) {
  std::vector<storage_t<Out>> found(count);
  std::vector<storage_t<Out>> expected(count);
  run(best_arch{}, found);
  run(scalar{}, expected);
  results.compare(kernel, found, expected);
}

template <quantized_type Q>
encoding random_encoding(random_source& random, double most_octaves) {
  const double scale = std::ldexp(std::exp2(random.real(-most_octaves, most_octaves)), -Q::bits);
  return {{static_cast<float>(scale), static_cast<std::int32_t>(random.integer(Q::codes.min, Q::codes.max))}, Q::codes};
}

template <quantized_type In, quantized_type Out>
void sweep_elementwise(tally& results, std::size_t count) {
  random_source& random = results.random;
  const auto a = random.codes<In>(count);
  const auto b = random.codes<In>(count);
  const encoding from = random_encoding<In>(random, 2);
  const encoding other = random_encoding<In>(random, 2);
  const encoding to = random_encoding<Out>(random, 4);
  for (const arithmetic_kind kind : {arithmetic_kind::exact, arithmetic_kind::tflite, arithmetic_kind::compass}) {
    for (const addition& how : {addition(from, other, to, kind), addition::difference(from, other, to, kind)}) {
      compare_sets<Out>(results, "add", count,
                        [&]<class Arch>(Arch, auto& y) { kernels::add<In, In, Out, Arch>(a, b, how, y); });
    }
    compare_sets<Out>(results, "multiply", count, [&]<class Arch>(Arch, auto& y) {
      kernels::multiply<In, In, Out, Arch>(a, b, multiplication(from, other, to, kind), y);
    });
  }

  const auto sums = random.codes<qint<32>>(count);
  const multiplier scale = multiplier::nearest(std::exp2(random.real(-36, 12)), count % 2 == 0 ? 31 : 3);
  const auto rescale_as = [&]<class A>(A) {
    compare_sets<Out>(results, "requantize", count, [&]<class Arch>(Arch, auto& y) {
      kernels::requantize<In, Out, A, Arch>(a, from.map.zero_point, scale, to.map.zero_point, y);
    });
    compare_sets<Out>(results, "requantize of sums", count, [&]<class Arch>(Arch, auto& y) {
      kernels::requantize<Out, A, Arch>(sums, scale, to.map.zero_point, y);
    });
  };
  rescale_as(arithmetic::exact{});
  rescale_as(arithmetic::tflite{});

  const auto entries = random.codes<Out>(256);
  const direct_view<storage_t<Out>> direct{entries, static_cast<std::int32_t>(In::codes.min)};
  const auto knots = random.codes<qint<16>>(65);
  const auto interpolated = interpolated_view::of(knots, In::codes, Out::codes);
  compare_sets<Out>(results, "lookup", count,
                    [&]<class Arch>(Arch, auto& y) { kernels::lookup<In, Out, Arch>(a, direct, y); });
  compare_sets<Out>(results, "interpolation", count,
                    [&]<class Arch>(Arch, auto& y) { kernels::lookup<In, Out, Arch>(a, interpolated, y); });
}

template <quantized_type Q>
void sweep_pools(tally& results, std::size_t channels) {
  const pooling_shape pool{
      .batch = 2,
      .space = {.height = window_axis::sliding(6, 3, 2, 1, 1), .width = window_axis::sliding(5, 2, 1, 1, 0)},
      .channels = channels};
  const auto x = results.random.codes<Q>(pool.input_size());
  const averaging how(random_encoding<Q>(results.random, 1), random_encoding<Q>(results.random, 1));
  std::vector<storage_t<Q>> maxima(pool.scratch_size());
  std::vector<std::int32_t> sums(pool.scratch_size());
  compare_sets<Q>(results, "max_pool", pool.output_size(),
                  [&]<class Arch>(Arch, auto& y) { kernels::max_pool<Q, Arch>(pool, x, y, maxima); });
  compare_sets<Q>(results, "average_pool", pool.output_size(),
                  [&]<class Arch>(Arch, auto& y) { kernels::average_pool<Q, Q, Arch>(pool, x, how, y, sums); });
}

template <quantized_type In, quantized_type Other>
void sweep_codes(tally& results) {
  for (std::size_t count = 1; count < 300; count += 1 + count / 8) {
    sweep_elementwise<In, In>(results, count);
    sweep_elementwise<In, Other>(results, count);
    if (count < 40) sweep_pools<In>(results, count);
  }
}

}  // namespace requant::test
