#include <doctest/doctest.h>

#include <requant/core/named_choices.hpp>

namespace requant::core_tests {

TEST_CASE("an arithmetic and an instruction set are found by their names") {
  CHECK(arithmetic_called("tosa-double-round") == arithmetic_kind::tosa_double_round);
  CHECK(isa_called("avx-vnni") == isa::avx_vnni);
  CHECK_THROWS_WITH(arithmetic_called("roman"), doctest::Contains("'roman' is not one of [exact, tflite, "));
  CHECK_THROWS_AS(isa_called(""), error);
}

}  // namespace requant::core_tests
