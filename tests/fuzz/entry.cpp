// What libFuzzer calls. The build names one of the targets.
#include <cstddef>
#include <cstdint>

#include "fuzz/inputs.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fuzz = requant::fuzz;
  requant::set_limits(fuzz::small_limits);
  fuzz::refusals_of({[&] { fuzz::REQUANT_FUZZ_TARGET(std::as_bytes(std::span(data, size))); }});
  return 0;
}
