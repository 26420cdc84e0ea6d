// The tile loops of the set REQUANT_SET, alone, for inner_loops.py to read in assembly.
#include <cstdint>

#include <requant/kernels/dense/matrix_tile.hpp>
#include <requant/kernels/dense/tile_product.hpp>

#ifndef REQUANT_SET
#define REQUANT_SET best_arch
#endif

namespace requant::bench::inner_loops {

using namespace detail;
using namespace detail::dense;

template <class Arch>
constexpr tile_function byte_loop() {
  if constexpr (Arch::multiplies_matrices) {
    return &multiply_tiles<byte_matrices<Arch>, Arch>;
  } else if constexpr (Arch::byte_products != byte_product_kind::none) {
    return &multiply_tiles<byte_quads<typename Arch::quad_byte, std::int8_t, Arch>, Arch>;
  } else {
    return nullptr;
  }
}

extern const tile_function tile_loops[]{byte_loop<REQUANT_SET>(),
                                        &multiply_tiles<int16_pairs<std::int8_t, REQUANT_SET>, REQUANT_SET>,
                                        &multiply_tiles<int16_pairs<std::int16_t, REQUANT_SET>, REQUANT_SET>};

}  // namespace requant::bench::inner_loops
