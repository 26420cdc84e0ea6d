#include <vector>

#include <doctest/doctest.h>

#include <requant/compass/job/job_options.hpp>
#include <requant/compass/job/refinement_aliases.hpp>
#include <requant/compass/refinements.hpp>

namespace requant::detail::cfg::compass_tests {

TEST_CASE("a chain may mix Compass's names for refinements with the library's") {
  const std::vector<refinement> steps =
      parse_compass_refinements("Smooth_Quant_ZY,awq_zy&gptq_zy[1,0]{conv*},adaquant-zy,equalise");
  REQUIRE(steps.size() == 5);
  CHECK(steps[0].name == "smoothquant");
  CHECK(steps[1].name == "awq");
  CHECK(steps[2].name == "gptq");
  CHECK(steps[3].name == "adaquant");
  CHECK(steps[4].name == "equalise");
  CHECK(steps[2].layers({.name = "conv1"}));
  CHECK_FALSE(steps[2].layers({.name = "head"}));
}

TEST_CASE("gptq_zy has its numbers in Compass's order") {
  CHECK(in_own_terms({"gptq_zy", {4, 0, 0.5, 64}}).numbers == std::vector<double>{0.5, 0});
  CHECK(in_own_terms({"gptq_zy", {}}).numbers == std::vector<double>{0.01, 1});
  CHECK_THROWS_WITH_AS(parse_compass_refinements("gptq_zy[1,2]"), doctest::Contains("'act_order' must be"), error);
}

TEST_CASE("a job takes refinement_called as it is") {
  compass_options options;
  CHECK_FALSE(options.make_refinement);
  options.make_refinement = refinement_called;
  CHECK(options.make_refinement("easy_quant", {}, {}).name == "easyquant");
}

}  // namespace requant::detail::cfg::compass_tests
