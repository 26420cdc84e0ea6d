// The kernels that generated models call, on the best instruction set of the compiler's flags, against the scalar ones.
#include <cstdio>

#include "cortex_m/convolutions.hpp"
#include "cortex_m/elementwise.hpp"

int main() {
  using namespace requant;
  test::tally results;
  test::sweep_convolutions(results);
#ifdef REQUANT_ARM_DSP  // the other sets have these sweeps in tests/kernels
  test::sweep_codes<quint<8>, qint<16>>(results);
  test::sweep_codes<qint<8>, quint<16>>(results);
  test::sweep_codes<qint<16>, qint<8>>(results);
  test::sweep_codes<quint<16>, quint<8>>(results);
#endif
  std::printf("%.*s: %d of %d comparisons differ\n", static_cast<int>(to_string(best_arch::name).size()),
              to_string(best_arch::name).data(), results.differing, results.compared);
  return results.differing == 0 ? 0 : 1;
}
