// Ethos-U accepts a model of one operator if, and only if, Vela puts it on the NPU. record_vela.py asks Vela.
#include <doctest/doctest.h>

#include <cstdint>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "lowering/single_operators.hpp"

namespace requant::test::lowering_tests {

TEST_CASE("each Ethos-U accepts just those single operators that Vela puts on it") {
  std::ifstream recorded("tests/lowering/vela_verdicts.txt");
  std::map<std::string, int> totals;
  for (std::string line; std::getline(recorded, line);) {
    INFO(line);
    std::istringstream words(line);
    std::uint64_t seed = 0;
    std::string op;
    std::string scheme;
    words >> seed >> op >> scheme;
    single_operator subject(seed);
    REQUIRE(subject.op == op);
    REQUIRE(subject.scheme == scheme);
    for (const placement& each : placements_of(subject)) {
      std::string verdict;
      words >> verdict;
      INFO(each.label);
      CHECK(each.lowered.refused.empty() == (verdict == "npu"));
      ++totals[verdict];
    }
  }
  CHECK(totals["npu"] > 100);
  CHECK(totals["cpu"] > 100);
}

}  // namespace requant::test::lowering_tests
