// Writes the files that record_vela.py gives to Vela, and prints what requant makes of each.
//
//   test-single-operators FIRST_SEED COUNT FOLDER
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>

#include <requant/files/output_file.hpp>

#include "lowering/single_operators.hpp"

namespace {

/// A line for each placement: the seed, the operator, the scheme, the target, and the reason for a refusal.
void write_case(std::uint64_t seed, const std::filesystem::path& folder) {
  using namespace requant::test::lowering_tests;
  single_operator subject(seed);
  for (const placement& each : placements_of(subject)) {
    if (each.file) requant::write_file(folder / (std::to_string(seed) + "-" + each.label + ".tflite"), *each.file);
    std::cout << seed << ' ' << subject.op << ' ' << subject.scheme << ' ' << each.label << ' '
              << (each.lowered.refused.empty() ? "accepted" : each.lowered.refused.front().reason) << '\n';
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const std::uint64_t first = std::stoull(arguments[1]);
  int status = 0;
  for (std::uint64_t seed = first; seed < first + std::stoull(arguments[2]); ++seed) {
    const std::string complaint = requant::detail::complaint_of([&] { write_case(seed, arguments[3]); });
    if (complaint.empty()) continue;
    std::cerr << "seed " << seed << ": " << complaint << '\n';
    status = 1;
  }
  return status;
}
