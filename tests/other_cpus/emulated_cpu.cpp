// Takes the place of the compiled library's test of the CPU, where SIMDe stands in for every set.
#include <requant/core/isa.hpp>

namespace requant::detail {

bool cpu_can_run(isa) noexcept { return true; }

}  // namespace requant::detail
