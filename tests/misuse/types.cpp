// Each case must fail to compile, with the message that CMakeLists.txt expects. With none chosen the file compiles.
#include <requant/core/packed.hpp>
#include <requant/core/qint.hpp>

#if defined(ONE_BIT)
constexpr auto codes = requant::qint<1>::codes;
#elif defined(TOO_MANY_BITS)
constexpr auto codes = requant::qint<49>::codes;
#elif defined(UNSIGNED_SUM)
constexpr auto codes = requant::quint<32>::codes;
#elif defined(PACKED_SUMS)
constexpr auto bytes = requant::packed_size<requant::qint<32>>(8);
#endif
