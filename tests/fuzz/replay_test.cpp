#include <doctest/doctest.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "fuzz/seeds.hpp"
#include "support/files_in.hpp"
#include "support/lowered_limits.hpp"

namespace requant::fuzz {
namespace {

const std::map<std::string, void (*)(input)> targets{
    {"onnx", onnx},     {"tflite", tflite}, {"rq", rq},           {"compass", compass},
    {"npy", npy},       {"npz", npz},       {"scoping", scoping}, {"statistics", statistics},
    {"circle", circle}, {"pickle", pickle}};

std::vector<std::string> refusals_of_file(void (*target)(input), const std::filesystem::path& path) {
  const mapped_file file(path);
  return refusals_of({[&] { target(file.bytes()); }});
}

}  // namespace

TEST_CASE("every seed is read, planned and run") {
  const test::temporary_folder folder;
  seed_writer(folder.path()).write();

  const test::lowered_limits limits(small_limits);
  for (const auto& [name, target] : targets) {
    for (const std::filesystem::path& seed : requant::test::files_in(folder / name, "")) {
      INFO(seed);
      for (const std::string& refusal : refusals_of_file(target, seed)) {
        CHECK_MESSAGE(refusal.find("a region is in image") != std::string::npos, refusal);  // the sample's fault
      }
    }
  }
}

}  // namespace requant::fuzz
