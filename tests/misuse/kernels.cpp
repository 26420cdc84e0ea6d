// Each case must fail to compile, with the message that CMakeLists.txt expects. With none chosen the file compiles.
#include <requant/kernels/requantize.hpp>
#include <requant/kernels/schemes.hpp>
#include <requant/quant/encoding.hpp>

#if defined(BLOCKS_WITHOUT_SIZE)
using codes = requant::code_type<requant::scheme{.scales = requant::granularity::per_block}>;
#elif defined(SIZE_WITHOUT_BLOCKS)
using codes = requant::code_type<requant::scheme{.block_size = 32}>;
#elif defined(ENCODING_WITHOUT_CODES)
constexpr requant::encoding halves{.map = {0.5F, 0}};
#elif defined(NOT_AN_ARITHMETIC)
void use() { requant::kernels::requantize<requant::qint<8>, float>({}, requant::multiplier{}, 0, {}); }
#endif
