// Has libFuzzer make three in four of its changes with the mutator that the build names.
#include <cstddef>
#include <cstdint>
#include <string>

#include "fuzz/mutators.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room, unsigned seed) {
  namespace fuzz = requant::fuzz;
  char* const file = reinterpret_cast<char*>(data);
  std::string changed;
  if (seed % 4 != 0) fuzz::refusals_of({[&] { changed = fuzz::mutator(seed).REQUANT_FUZZ_TARGET({file, size}); }});
  if (changed.empty() || changed.size() > room) return LLVMFuzzerMutate(data, size, room);
  return changed.copy(file, room);
}
