#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <vector>

#include <requant/simd/float_division.hpp>
#include <requant/simd/float_lanes.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant {
namespace {

TEST_CASE("float quotients and roots are correctly rounded") {
  test::random_source random(1);
  const std::vector<float> a = random.reals(256, 0, 1000);
  const std::vector<float> b = random.reals(a.size(), -3, 3);
  test::for_each_arch([&]<class Arch>(Arch) {
    using lanes = detail::float_lanes<Arch>;
    std::vector<float> quotients(a.size());
    std::vector<float> roots(a.size());
    for (std::size_t i = 0; i < a.size(); i += lanes::count) {
      lanes::store(&quotients[i], detail::float_quotient(lanes::load(&a[i]), lanes::load(&b[i])));
      lanes::store(&roots[i], detail::float_root(lanes::load(&a[i])));
    }
    for (std::size_t i = 0; i < a.size(); ++i) {
      CHECK(quotients[i] == a[i] / b[i]);
      CHECK(roots[i] == std::sqrt(a[i]));
    }
  });
}

}  // namespace
}  // namespace requant
