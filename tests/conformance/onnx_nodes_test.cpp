// ONNX's own tests of single nodes, from Debian's libonnx-testdata or the folder that REQUANT_ONNX_NODE_TESTS names.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <regex>
#include <string>
#include <string_view>
#include <vector>

#include <doctest/doctest.h>

#include <requant/formats/onnx.hpp>
#include <requant/formats/onnx/decode_tensor.hpp>
#include <requant/formats/onnx/parse.hpp>
#include <requant/runtime/session.hpp>

namespace requant::test::conformance_tests {
namespace {

namespace fs = std::filesystem;

/// A case is left out if its name matches one of these.
constexpr auto left_out = std::to_array<const char*>({
    "training|adagrad|adam|momentum|sce_|nllloss|bernoulli|random",        // not inference
    "tfidf|strnorm|STRING",                                                // text
    "optional_|_opt$|_seq$|_seq_|_sequence$|^test_sequence_(insert|map)",  // inputs or outputs that are no tensors
    "BFLOAT16",  // older releases of ONNX store these as uint16
    "maxunpool_export_with_output_shape|downsample_scales_.*_align_corners",  // these follow ONNX Runtime instead
});

bool is_left_out(const std::string& name) {
  static const std::vector<std::regex> patterns(left_out.begin(), left_out.end());
  return std::ranges::any_of(patterns, [&](const std::regex& pattern) { return std::regex_search(name, pattern); });
}

/// `side` is "input" or "output".
std::vector<tensor> tensors_of(const fs::path& folder, std::string_view side, std::size_t count) {
  std::vector<tensor> tensors;
  for (std::size_t index = 0; index < count; ++index) {
    const fs::path path = folder / "test_data_set_0" / detail::text(side, "_", index, ".pb");
    const mapped_file file(path);
    detail::onnx::external_files beside(path);
    tensors.push_back(detail::onnx::decode(detail::onnx::parse_tensor(file.text()), beside));
  }
  return tensors;
}

/// With the relative tolerance of ONNX's own runner.
bool is_close(double actual, double expected) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected || std::abs(actual - expected) <= 1e-6 + 1e-3 * std::abs(expected);
}

bool agree(const tensor& actual, const tensor& expected) {
  if (actual.extents() != expected.extents()) return false;
  if (!is_floating(expected.type())) return actual == expected;
  return std::ranges::equal(detail::to_vector<double>(actual), detail::to_vector<double>(expected), is_close);
}

/// Empty if the case passes.
std::string failure_of(const fs::path& folder) try {
  session runner(read_onnx(folder / "model.onnx"));
  const std::vector<tensor> results = runner.run(tensors_of(folder, "input", runner.model().inputs.size()));
  return std::ranges::equal(results, tensors_of(folder, "output", results.size()), agree) ? "" : "the results differ";
} catch (const error& failure) {
  return failure.what();
}

}  // namespace

TEST_CASE("ONNX's node tests give their expected results") {
  const char* named = std::getenv("REQUANT_ONNX_NODE_TESTS");
  const fs::path root = named != nullptr ? named : "/usr/share/libonnx-testdata/data/node";
  if (!fs::is_directory(root)) {
    MESSAGE("Skipped: there is no ", root.string());
    return;
  }

  std::size_t count = 0;
  for (const fs::path& folder : fs::directory_iterator(root)) {
    const std::string name = folder.filename().string();
    if (is_left_out(name)) continue;
    ++count;
    INFO(name);
    CHECK(failure_of(folder) == "");
  }
  CHECK(count > 0);
}

}  // namespace requant::test::conformance_tests
