// Replays what recording/record.py has recorded of Compass's own data sets and metrics.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <requant/compass/job/job_options.hpp>
#include <requant/data/numpy.hpp>
#include <requant/evaluate/evaluate.hpp>
#include <requant/files/file.hpp>
#include <requant/files/output_file.hpp>

#include "support/temporary_folder.hpp"

namespace requant::detail::cfg::compass_tests {
namespace {

namespace fs = std::filesystem;
using recorded_case = nlohmann::json;

/// The first holds Compass's lists of names.
std::vector<recorded_case> recorded_cases() {
  std::ifstream file("tests/compass/fixtures/plugins.jsonl");
  std::vector<recorded_case> cases;
  for (std::string line; std::getline(file, line);) {
    cases.push_back(recorded_case::parse(line));
  }
  return cases;
}

/// Works in a folder with the recorded files, since some of them name others.
class recording {
 public:
  recording() {
    for (const std::string& name : array_names(archive_)) {
      if (!name.starts_with("files/")) continue;
      fs::create_directories((folder_ / name).parent_path());
      write_file(folder_ / name, load_array(archive_, name).bytes());
    }
    fs::current_path(folder_ / "files");
  }
  ~recording() { fs::current_path(root_); }

  void replay(const recorded_case& recorded) const {
    graph model;
    for (const recorded_case& extents : recorded["inputs"]) {
      model.add_input(text("input", model.inputs.size()), dtype::float64, extents.get<shape>());
    }
    std::vector<tensor> stacked;
    for (const std::string name : recorded["outputs"]) {
      stacked.push_back(load_array(archive_, name));
      model.outputs.push_back(model.add_value({.name = name}));
    }
    const auto outputs_of = [&](std::size_t sample) {
      std::vector<tensor> outputs(stacked.size());
      std::ranges::transform(stacked, outputs.begin(), [&](const tensor& all) { return row_of(all, sample); });
      return outputs;
    };
    std::map<std::string, std::unique_ptr<metric>> metrics;
    for (const auto& figure : recorded["figures"].items()) {
      metrics[figure.key()] = make_metric(figure.key(), known_.metrics);
    }

    std::size_t index = 0;
    const dataset opened = known_.datasets.at(recorded["dataset"].get<std::string>(), "dataset")(
        {.model = model,
         .data = recorded["data"].get<std::string>(),
         .labels = recorded["label"].get<std::string>(),
         .labels_may_be_text = !metrics.empty() && metrics.begin()->second->reads_text(),
         .run = [&](const std::vector<tensor>&) { return outputs_of(index - 1); }});
    CHECK(opened.samples->size() == recorded["samples"].get<std::size_t>());
    for (; index < recorded["digests"].size(); ++index) {
      check_digests(opened.samples->sample(index), recorded["digests"][index]);
      if (metrics.empty()) continue;
      const std::vector<tensor> outputs = outputs_of(index);
      const std::vector<tensor> labels = opened.labels->sample(index);
      for (const auto& entry : metrics) {
        entry.second->add({outputs, {}, labels.data(), labels});
      }
    }
    for (const auto& entry : metrics) {
      INFO(entry.first);
      CHECK(entry.second->result() == doctest::Approx(recorded["figures"][entry.first].get<double>()).epsilon(1e-6));
    }
  }

 private:
  static void check_digests(const std::vector<tensor>& inputs, const std::vector<double>& expected) {
    REQUIRE(inputs.size() == expected.size());
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      double digest = 0;
      std::size_t position = 0;
      for (const double number : inputs[input].values<double>()) {
        digest += number * static_cast<double>(position++ % 13 + 1);
      }
      CAPTURE(input);
      CHECK(digest == doctest::Approx(expected[input]).epsilon(1e-6));
    }
  }

  fs::path root_ = fs::current_path();
  fs::path archive_ = root_ / "tests/compass/fixtures/plugins.npz";
  test::temporary_folder folder_;
  compass_options known_;
};

TEST_CASE("data sets and metrics give what Compass's own do") {
  const std::vector<recorded_case> cases = recorded_cases();
  REQUIRE(cases.size() > 1);
  const recording files;
  for (std::size_t index = 1; index < cases.size(); ++index) {
    INFO(cases[index]["dataset"].dump(), " ", cases[index]["figures"].dump());
    CHECK_NOTHROW(files.replay(cases[index]));
  }
}

TEST_CASE("each of Compass's data sets and metrics has a recorded case, or a row under 'Not supported'") {
  const std::vector<recorded_case> cases = recorded_cases();
  std::set<std::string> replayed{"RandomDataset"};  // which has no result to record
  for (std::size_t index = 1; index < cases.size(); ++index) {
    replayed.insert(cases[index]["dataset"].get<std::string>());
    for (const auto& figure : cases[index]["figures"].items()) {
      replayed.insert(spelling::call(figure.key()).name);
    }
  }
  const std::string page(mapped_file("docs/compass.md").text());
  const std::string refused = page.substr(page.find("## Not supported"));
  for (const char* kind : {"datasets", "metrics"}) {
    REQUIRE(cases.at(0)[kind].size() > 30);
    for (const std::string name : cases[0][kind]) {
      INFO(name);
      CHECK(replayed.contains(name) != (refused.find(text("`", name, "`")) != std::string::npos));
    }
  }
  CHECK_THROWS_WITH(make_metric("BEVFormerMetric", builtin_compass_metrics()), doctest::Contains("not supported"));
}

}  // namespace
}  // namespace requant::detail::cfg::compass_tests
