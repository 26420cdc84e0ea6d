#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <sstream>
#include <string>

#include <requant/data/numpy.hpp>
#include <requant/evaluate/report.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::pipeline_tests {
namespace {

constexpr const char* hostile_name = "</b><script>document.title='owned'</script> \"&../\xFF";

/// Two layers. The second has one outlier among the weights of each channel, so its other weights are rounded coarsely.
struct reported_network {
  reported_network() : data(net.samples(8, {16, 32})) {
    tensor uneven = net.noise({4, 33});
    for (std::size_t channel = 0; channel < 4; ++channel) {
      uneven.values<float>()[channel * 33] = 40;
    }
    tensor first = net.noise({33, 32});
    std::fill_n(first.values<float>().begin(), 32, 0.0F);  // the outliers multiply zero
    const value_id hidden = net.model.add_node("first", "Linear", {net.input({16, 32}), net.constant(first)});
    const graph model = net.ending_in({net.model.add_node(hostile_name, "Linear", {hidden, net.constant(uneven)})});
    result = quantize(model, data, {.scheme = "w8a8", .measures_advice = true});
  }

  network net;
  sample_list data;
  quantize_result result;
};

const layer_report& layer_called(const model_report& report, const std::string& name) {
  const auto found = std::ranges::find(report.layers, name, &layer_report::name);
  REQUIRE(found != report.layers.end());
  return *found;
}

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

TEST_CASE("a report puts the worst layer first, and names the setting that helps it") {
  reported_network subject;
  const model_report report = make_report(subject.result, subject.data);
  REQUIRE(report.layers.size() == 3);

  // Uniform numbers in 256 steps: 20 log10(256) = 48.2 dB.
  const layer_report& input = layer_called(report, "x0");
  CHECK(*input.own_sqnr_db == doctest::Approx(48.2).epsilon(0.01));
  CHECK(input.clipped_share == 0);
  CHECK(std::reduce(input.histogram.begin(), input.histogram.end()) == 8 * 16 * 32);
  CHECK(input.histogram.front() + input.histogram.back() == 0);

  // Weights within +-1 in steps of 40 / 127: 20 log10(2 * 127 / 40) = 16 dB.
  const layer_report& worst = report.layers.front();
  CHECK(worst.name == hostile_name);
  CHECK(*worst.own_sqnr_db == doctest::Approx(16).epsilon(0.1));
  CHECK(worst.accumulated_sqnr_db ==
        doctest::Approx(pooled_db(subject.result.reference, subject.result.model, subject.data)).epsilon(0.01));
  CHECK(worst.cosine == doctest::Approx(0.988).epsilon(0.005));
  CHECK(worst.advice.ends_with("=w16'"));
  CHECK(input.advice.empty());
  CHECK(worst.bytes == 4 * 33 + 4 * 5 + 4 * 4);  // weights, multipliers and biases
  CHECK(worst.integer_ms > 0);
}

TEST_CASE("a report tells clipping from rounding") {
  reported_network subject;
  sample_list louder = subject.net.samples(4, {16, 32}, -2, 2);
  const model_report report = make_report(subject.result, louder);
  CHECK(layer_called(report, "x0").clipped_share == doctest::Approx(0.5).epsilon(0.05));
  CHECK(*layer_called(report, "first").own_sqnr_db < 20);
}

TEST_CASE("the JSON holds the same figures, and a dump the same tensors") {
  reported_network subject;
  const temporary_folder folder;
  const model_report report = make_report(subject.result, subject.data);
  save_report(report, folder / "report.JSON");
  const auto json = nlohmann::json::parse(contents_of(folder / "report.JSON"));
  CHECK(json["layers"][0]["own_sqnr_db"] == *report.layers[0].own_sqnr_db);
  CHECK(json["outputs"][0]["sqnr_db"] == subject.result.sqnr_db);
  CHECK(json["layers"][1]["name"] == report.layers[1].name);
  CHECK_THROWS_WITH(save_report(report, folder / "report.txt"), doctest::Contains(".html or .json"));

  dump_layers(subject.result, subject.data.sample(0), folder / "dump");
  const tensor reals = load_array(folder / "dump/float32/0001_first.npy");
  const tensor codes = load_array(folder / "dump/quant/0001_first.npy");
  const quantization& stored = *std::ranges::find(subject.result.model.values, "first", &value::name)->quantized;
  CHECK(sqnr_db(reals, detail::dequantize_tensor(codes, stored)) > 35);
  CHECK(std::distance(std::filesystem::directory_iterator(folder / "dump/quant"), {}) == 3);
}

TEST_CASE("in a browser, names stay text and a click sorts the layers") {
  if (std::system("command -v chromium >/dev/null") != 0) {
    MESSAGE("skipped: chromium is not installed");
    return;
  }
  reported_network subject;
  const temporary_folder folder;
  save_report(make_report(subject.result, subject.data, {.title = "<i>model</i>"}), folder / "report.html");
  std::ofstream(folder / "report.html", std::ios::app) << R"(<script>
    const column = index => [...document.querySelector("tbody").rows].map(row => row.cells[index].innerText);
    const facts = [document.title, document.scripts.length, column(1)[0].startsWith("</b><script>"), column(0)];
    document.querySelector("th button").click();
    facts.push(column(0), performance.getEntriesByType("resource").length, document.querySelectorAll("svg").length);
    document.body.textContent = facts.join(" | ");
  </script>)";
  const std::string place = folder.path().string();
  const std::string command = detail::text(
      "chromium --headless --no-sandbox --disable-background-networking --disable-component-update --user-data-dir=",
      place, "/profile --dump-dom ", place, "/report.html >", place, "/page 2>", place, "/log");
  REQUIRE_MESSAGE(std::system(command.c_str()) == 0, contents_of(folder / "log"));
  CHECK(contents_of(folder / "page").find("&lt;i&gt;model&lt;/i&gt; | 2 | true | 2,1,0 | 0,1,2 | 0 | 4") !=
        std::string::npos);
}

}  // namespace
}  // namespace requant::test::pipeline_tests
