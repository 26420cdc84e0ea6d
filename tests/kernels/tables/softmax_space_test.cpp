// A softmax that is given room for a whole row.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/kernels/softmax.hpp>

#include "support/archs.hpp"
#include "support/random.hpp"

namespace requant::softmax_space_tests {

TEST_CASE("room for a row changes no bit of a softmax, and is not overrun") {
  constexpr std::size_t rows = 3;
  constexpr std::int32_t rubbish = 0x7F7F7F7F;
  const encoding shares{{1.0F / 65535, 0}, quint<16>::codes};
  test::random_source random(1);
  for (const std::size_t length : {1, 7, 64, 255, 256, 257, 513, 1024, 1025, 2501}) {
    const auto x = random.codes<qint<16>>(rows * length);
    std::vector<std::uint8_t> keep(x.size());  // the first row keeps nothing
    for (std::size_t i = length; i < keep.size(); ++i) {
      keep[i] = random.next() % 3 == 0 ? 0 : 1;
    }
    for (const bool is_masked : {false, true}) {
      INFO("length ", length, ", masked ", is_masked);
      const auto softmax = [&]<class Arch>(Arch, std::span<std::int32_t> space) {
        std::vector<std::uint16_t> y(x.size());
        const detail::integer_softmax<Arch> kernel(length, dtype::int16, 1e-4F, dtype::uint16, shares);
        kernel({x.data(), y.data(), rows, is_masked ? keep.data() : nullptr, length, space});
        return y;
      };
      const std::vector<std::uint16_t> expected = softmax(scalar{}, {});
      test::for_each_arch([&](auto arch) {
        std::vector<std::int32_t> space(detail::softmax_rows::space_for(length) + 1, rubbish);
        CHECK(softmax(arch, std::span(space).first(space.size() - 1)) == expected);
        CHECK(space.back() == rubbish);
      });
    }
  }
}

}  // namespace requant::softmax_space_tests
