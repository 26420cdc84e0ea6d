// Arithmetic and comparisons on operands of one length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>

#include <requant/kernels/binary_parameters.hpp>
#include <requant/kernels/float_operands.hpp>
#include <requant/kernels/table/section.hpp>

namespace requant::detail {

struct binary_kernels {
  void (*add)(code_source a, code_source b, const sum_parameters&, code_target y, std::size_t count) noexcept;
  void (*multiply)(code_source a, code_source b, const product_parameters&, code_target y, std::size_t count) noexcept;
  void (*prelu)(code_source x, code_source slopes, multiplier positive, const product_parameters& negative,
                code_target y, std::size_t count) noexcept;
  void (*combine)(code_source a, code_source b, const binary_codes&, code_target y, std::size_t count,
                  block_combiner) noexcept;
  /// For `combine`: a = sqrt(a^2 + b^2).
  void (*hypotenuse)(std::span<std::int32_t> a, std::span<const std::int32_t> b, hypotenuse_parameters) noexcept;
};

/// y = clamp(a function of a and b)
using float_pair_kernel = void (*)(const float* a, const float* b, float* y, std::size_t count, float_clamp) noexcept;

struct float_binary_kernels {
  float_pair_kernel add;
  float_pair_kernel subtract;
  float_pair_kernel multiply;
  float_pair_kernel divide;
  float_pair_kernel prelu;
  float_pair_kernel hypotenuse;
};

/// y = a function of x. It ignores the parameters that it lacks, and y may be x.
using activation_kernel = void (*)(const float* x, float alpha, float beta, float* y, std::size_t count) noexcept;

/// Those whose branches a compiler does not vectorise.
struct activation_kernels {
  activation_kernel leaky_relu;
  activation_kernel hard_sigmoid;
  activation_kernel hard_swish;
};

/// The outcomes that make a comparison true. As data, it lets five operators share each loop.
struct ordering_test {
  bool if_less = false;
  bool if_equal = false;
  bool if_greater = false;

  template <class T>
  bool operator()(T a, T b) const noexcept {
    return ((a < b) & if_less) | ((a == b) & if_equal) |
           ((a > b) & if_greater);  // NOLINT: no branches, so it vectorises
  }
};

template <class T>
using comparison_kernel = void (*)(ordering_test, const T* a, const T* b, bool* y, std::size_t count) noexcept;

struct comparison_kernels {
  template <class... T>
  using for_each_of = std::tuple<comparison_kernel<T>...>;

  for_each_of<float, double, std::int64_t, std::uint64_t> compare;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/elementwise.ipp>
#endif
