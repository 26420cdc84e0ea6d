// What every instruction set with vectors has. A set derives from `vector_set`, and restates what differs.
//
// Its multiply-adds are static members. None mixes the 32-bit words of a batch.
//   dot_pairs(a, b):       a[2i] * b[2i] + a[2i+1] * b[2i+1], from int16 to int32, modulo 2^32.
//   dot_byte_pairs(a, b):  the same from uint8 and int8 to int16, if it fits. See `byte_products`.
//   dot_quads(a, b):       the four `quad_byte` * int8 products of each word, summed to int32.
// Kernels pass what `dot_pairs` and `dot_quads` return straight to `add_in_place`. So a set whose instruction also adds
// returns a `fusible_product` from those. The other primitives are listed in `primitives.hpp`.
//
// A set that `multiplies_by_element` needs no broadcast in a tile. Its multiply-adds also take what these return:
//   load_element<T>(p):    the word at p, as their first operand.
//   for_elements(b):       a batch, in the order in which they take it beside such a word.
// One that `multiplies_matrices` has the members that `kernels/dense/matrix_tile.hpp` calls.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/core/isa.hpp>
#include <requant/simd/batch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// How a set multiplies bytes.
enum class byte_product_kind : std::uint8_t {
  none,         ///< it has neither `dot_quads` nor `dot_byte_pairs`
  int16_pairs,  ///< it has both, but each sum of two neighbouring products must fit int16
  exact_quads,  ///< it has `dot_quads`, for any values
};

/// What the dense kernels are chosen by, in hundredths of a cycle for one batch. These were fitted on AVX2, on a
/// Zen 3 core.
struct dense_costs {
  std::uint64_t pair_step = 63;         ///< a step of the tile loop on int16
  std::uint64_t quad_step = 63;         ///< and on bytes
  std::uint64_t run_widening = 0;       ///< from the int16 sums of a run of steps to int32
  std::uint64_t long_run_tile = 150;    ///< for a tile whose int32 sums live in memory
  std::uint64_t weight_byte = 12;       ///< to stream it from beyond the second-level cache
  std::uint64_t outlier = 215;          ///< a word on the sparse list of the split kernel
  std::uint64_t transposition = 250;    ///< of that kernel's inputs and sums
  std::uint64_t winograd_input = 250;   ///< to transform one point
  std::uint64_t winograd_output = 200;  ///< and to transform it back
};

template <class Registers>
struct vector_set {
  using registers = Registers;     ///< the xsimd architecture
  using quad_byte = std::uint8_t;  ///< what `dot_quads` multiplies by int8

  template <class T>
  using lanes = xsimd::batch<T, Registers>;

  static constexpr std::size_t tile_rows = 6;    ///< a tile of sums in registers has this many rows
  static constexpr std::size_t tile_panels = 1;  ///< and up to this many panels of two batches: 2 with 32 registers
  static constexpr std::size_t word_bytes = 4;   ///< the packing depth: the bytes of an operand that meet in one sum
  static constexpr byte_product_kind byte_products = byte_product_kind::none;
  static constexpr bool multiplies_by_element = false;
  static constexpr bool multiplies_matrices = false;
  static constexpr dense_costs costs{};

  /// a * b + c, with one rounding or two.
  REQUANT_ALWAYS_INLINE static lanes<float> multiply_add(lanes<float> a, lanes<float> b, lanes<float> c) noexcept {
    return xsimd::fma(a, b, c);
  }
};

/// A dot product that remembers its operands. `add_in_place` gives those to `add_products(sum, left, right)`, and the
/// compiler then drops the value.
template <class Left, class Right, class Registers>
struct fusible_product : xsimd::batch<std::int32_t, Registers> {
  Left left;
  Right right;
};

template <class Left, class Right, class Registers>
REQUANT_ALWAYS_INLINE fusible_product<Left, Right, Registers> fusible(xsimd::batch<std::int32_t, Registers> value,
                                                                      Left left, Right right) noexcept {
  return {value, left, right};
}

/// out[i] = entries[index[i]] for a table of `Size` bytes. It exists only where there is a byte shuffle.
template <std::size_t Size, class Registers>
class register_table;

template <class Registers>
class unordered_multiplier;

template <class Arch>
using word_pair = std::array<batch<std::int16_t, Arch>, 2>;

}  // namespace requant::detail::inline REQUANT_TARGET
