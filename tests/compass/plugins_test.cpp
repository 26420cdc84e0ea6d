#include <doctest/doctest.h>

#include <cmath>
#include <filesystem>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/job/datasets.hpp>
#include <requant/compass/job/job_options.hpp>
#include <requant/compass/job/metrics.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/tensor_files.hpp>
#include <requant/files/output_file.hpp>

#include "support/literals.hpp"
#include "support/temporary_folder.hpp"

namespace requant::detail::cfg::compass_tests {
namespace {

using doctest::Approx;
using doctest::Contains;
using test::floats;

/// Files of arrays, for a model that has only inputs.
struct data_fixture {
  /// Each of `arrays` is one sample's tensors.
  std::filesystem::path save(const std::string& file, const std::vector<std::string>& names,
                             const std::vector<std::vector<tensor>>& arrays) const {
    array_writer writer(folder / file, names, arrays.size());
    for (const std::vector<tensor>& sample : arrays) {
      writer.append(sample);
    }
    writer.commit();
    return folder / file;
  }

  void expect_inputs(const std::vector<shape>& shapes) {
    model = {};
    for (const shape& extents : shapes) {
      model.add_input(text("x", model.inputs.size()), dtype::float32, extents);
    }
  }

  dataset open(std::string_view name, const std::filesystem::path& data, const std::filesystem::path& labels = {},
               std::size_t axis = 0) const {
    return builtin_datasets().at(name, "dataset")({model, {}, data, labels, axis, 0});
  }

  test::temporary_folder folder;
  graph model;
};

TEST_CASE_FIXTURE(data_fixture, "pictures change their layout and their order of colours") {
  const auto file = save("a.npy", {"a"}, {{floats({2, 1, 3}, {1, 2, 3, 4, 5, 6})}});
  const auto read = [&](std::string_view name, const shape& extents) {
    expect_inputs({extents});
    return to_vector<float>(open(name, file).samples->sample(0).at(0));
  };
  using numbers = std::vector<float>;
  CHECK(read("numpydataset", {1, 2, 1, 3}) == numbers{1, 2, 3, 4, 5, 6});
  CHECK(read("NumpyNHWC2NCHWDataset", {1, 3, 2, 1}) == numbers{1, 4, 2, 5, 3, 6});
  CHECK(read("NumpyNCHW2NHWCDataset", {1, 1, 3, 2}) == numbers{1, 4, 2, 5, 3, 6});
  CHECK(read("NUMPYNHWCRGB2BGR", {1, 2, 1, 3}) == numbers{3, 2, 1, 6, 5, 4});
  CHECK(read("NumpyNHWCRGB2NCBGRHWDataset", {1, 3, 2, 1}) == numbers{3, 6, 2, 5, 1, 4});
  CHECK_THROWS_WITH(read("NumpyDataset", {1, 3, 2, 1}), Contains("a.npy: a sample of shape [2, 1, 3] does not fit"));
}

TEST_CASE_FIXTURE(data_fixture, "samples may lie along another axis, fill a batch, or be whole arrays") {
  const auto file = save("a.npy", {"a"}, {{floats({4}, {1, 2, 3, 4})}, {floats({4}, {5, 6, 7, 8})}});
  expect_inputs({{2, 1}});
  CHECK(open("NumpyWithDimDataset", file, {}, 1).samples->sample(3).at(0) == floats({2, 1}, {4, 8}));
  expect_inputs({{2, 2}});
  CHECK(open("NumpyWithDimDataset", file, {}, 1).samples->sample(1).at(0) == floats({2, 2}, {3, 4, 7, 8}));

  expect_inputs({{2, 4}});
  const dataset batch = open("NumpyDataset", file, save("l.npy", {"l"}, {{floats({}, {7})}, {floats({}, {9})}}));
  CHECK(batch.samples->size() == 1);
  CHECK(batch.labels->sample(0).at(0) == floats({2}, {7, 9}));
  CHECK(open("NumpyMultiInputWithoutBatchDimDataset", file).samples->sample(0) == batch.samples->sample(0));
  expect_inputs({{3, 4}});
  CHECK_THROWS_WITH(open("NumpyDataset", file), Contains("not a multiple of the model's batch of 3"));
}

TEST_CASE_FIXTURE(data_fixture, "several inputs are matched by name, or else by order") {
  expect_inputs({{1, 1}, {1, 1}});
  const tensor one = floats({1}, {1});
  const tensor two = floats({1}, {2});
  const auto first_input = [&](const std::vector<std::string>& names) {
    return open("NumpyZippedDataset", save("a.npz", names, {{one, two, two}})).samples->sample(0)[0].values<float>()[0];
  };
  CHECK(first_input({"x1", "x0", "other"}) == 2);
  CHECK(first_input({"1", "0", "shape_0"}) == 1);
  CHECK_THROWS_WITH(first_input({"a", "b", "c"}), Contains("has 3 arrays for the inputs [x0, x1]"));
}

TEST_CASE_FIXTURE(data_fixture, "random samples are standard normal and repeat, and a shuffle loses none") {
  expect_inputs({{1, 4000}});
  const shared_source random = builtin_datasets().at("RandomDataset", "dataset")({model, {"5"}}).samples;
  const std::vector<float> drawn = to_vector<float>(random->sample(4).at(0));
  CHECK(std::inner_product(drawn.begin(), drawn.end(), drawn.begin(), 0.0) / 4000 == Approx(1).epsilon(0.05));
  const auto mixed = shuffled(random);
  std::vector<std::vector<tensor>> before;
  std::vector<std::vector<tensor>> after;
  for (std::size_t index = 0; index < random->size(); ++index) {
    before.push_back(random->sample(index));
    after.push_back(mixed->sample(index));
  }
  CHECK(before != after);
  CHECK(std::ranges::is_permutation(before, after));
}

TEST_CASE_FIXTURE(data_fixture, "one sample comes from raw files, or is zeros") {
  expect_inputs({{dynamic_extent, 2}});
  const tensor numbers = floats({2, 2}, {1, 2, 3, 4});
  write_file(folder / "x.BIN", numbers.bytes());
  CHECK(load_inputs(model, {folder / "x.BIN"}, {{2, 2}}).at(0) == numbers);
  CHECK(load_inputs(model).at(0) == floats({1, 2}, {0, 0}));
  CHECK_THROWS_WITH(load_inputs(model, {folder / "x.BIN"}), Contains("needs a shape"));
  CHECK_THROWS_WITH(load_inputs(model, {folder / "x.BIN"}, {{3, 2}}), Contains("has 16 bytes"));
  CHECK_THROWS_WITH(load_inputs(model, {}, {{2, 3}}), Contains("does not fit input 'x0'"));
}

using scored_pair = std::pair<std::vector<tensor>, std::vector<tensor>>;

double compass_figure(std::string_view name, const std::vector<scored_pair>& samples) {
  const auto figure = make_metric(name, builtin_compass_metrics());
  for (const auto& [outputs, labels] : samples) {
    figure->add({outputs, {}, labels.data(), labels});
  }
  return figure->result();
}

tensor row(const std::vector<float>& numbers) { return vector_tensor(numbers); }

TEST_CASE("Compass's metrics give fractions, and average over samples") {
  const std::vector<scored_pair> classes{{{row({1, 3, 2})}, {row({2})}}, {{row({1, 3, 2})}, {row({1})}}};
  CHECK(compass_figure("TopKMetric", classes) == 0.5);
  CHECK(compass_figure("topkmetric(2)", classes) == 1);
  CHECK(compass_figure("TopKMetric(1, True)", {{{row({2})}, {row({2})}}}) == 1);
  CHECK(compass_figure("KeywordSpottingMetric", {{{row({1, 3})}, {row({0, 1})}}}) == 1);
  CHECK(compass_figure("MaxAbsErrorMetric", {{{row({1, 5}), row({2})}, {row({0, 1}), row({0})}}}) == 3);
  CHECK(compass_figure("RMSEMetric", {{{row({1})}, {row({3000})}}, {{row({1})}, {row({1000})}}}) == 1);
  CHECK(compass_figure("PsnrMetric", {{{floats({1, 1, 1, 2}, {2, 0})}, {row({229.5F, 25.5F})}}}) == Approx(20));
}

TEST_CASE("Compass's metrics of sequences drop the padding") {
  CHECK(compass_figure("CosDistancewseqlenMetric", {{{row({3, 4, 9})}, {row({4, 3, 0}), row({2})}}}) == Approx(0.96));
  const std::vector<scored_pair> heard{{{row({1, 2, 9, 9})}, {row({1, 3, 0, 0}), row({2})}},
                                       {{row({1, 2, 3, 9})}, {row({1, 2, 3, 4}), row({4})}}};
  CHECK(compass_figure("WERMetric", heard) == (0.5 + 0.25) / 2);
  CHECK(compass_figure("LMHeadMetric", {{{floats({1, 2, 2}, {9, 0, 0, std::log(3.0F)})}, {row({0})}}}) == Approx(4));
}

TEST_CASE("Compass's detectors have labels with the top first, and boxes in groups by class") {
  const tensor tall = floats({1, 5}, {0, 0, 0, 8, 2});
  const tensor found = floats({1, 1, 6}, {1, 4, 2, 8, 0.9F, 0.9F});
  CHECK(compass_figure("YOLOV5onnxmAPMetric", {{{found}, {tall}}}) == 1);
  CHECK(compass_figure("YOLOV5cocomAPMetric", {{{found}, {tall}}}) == 0);

  // A box of the background, then a wrong and a right one of class 1.
  const tensor boxes = floats({3, 4}, {0, 0, 8, 2, 5, 5, 6, 6, 0, 0, 8, 2});
  std::vector<tensor> outputs{row({2}), row({0, 1}), boxes, row({1, 2}), row({0.9F, 0.8F, 0.7F}), row({0})};
  CHECK(compass_figure("mAPMetric(90,1)", {{outputs, {tall}}}) == 0.5);
  outputs[3] = row({1, 3});
  CHECK_THROWS_WITH(compass_figure("mAPMetric", {{outputs, {tall}}}), Contains("more boxes than they hold"));
}

TEST_CASE("Compass's detectors take labels in fractions, count class 0, and judge a batch's pictures apart") {
  const tensor tall = floats({1, 5}, {0, 0, 0, 0.5F, 0.25F});
  CHECK(compass_figure("YOLOV5onnxmAPMetric", {{{floats({1, 1, 6}, {80, 160, 160, 320, 0.9F, 0.9F})}, {tall}}}) == 1);
  CHECK(compass_figure("YOLOV4tflitemAPMetric",
                       {{{floats({1, 1, 4}, {64, 128, 128, 256}), floats({1, 1, 2}, {0.9F, 0})}, {tall}}}) == 1);

  // The second picture's object is found only in the first.
  const tensor found = floats({2, 1, 6}, {1, 4, 2, 8, 0.9F, 0.9F, 0, 0, 0, 0, 0, 0});
  CHECK(compass_figure("YOLOV5onnxmAPMetric", {{{found}, {floats({2, 1, 5}, {-1, 0, 0, 0, 0, 0, 0, 0, 8, 2})}}}) == 0);
}

TEST_CASE("a sample that holds the model's last output is the same in any order") {
  const graph model;
  std::size_t runs = 0;
  const auto run = [&](const std::vector<tensor>& inputs) {
    ++runs;
    return inputs;
  };
  fed_back_samples<> sums(
      {.model = model, .run = run}, {true, false, false, true, false},
      [](std::size_t index, const std::vector<tensor>& last) {
        return std::vector{row({static_cast<float>(index) + (last.empty() ? 0 : last[0].values<float>()[0])})};
      });
  const std::vector<float> expected{0, 1, 3, 3, 7};
  for (const std::size_t index : {2, 4, 1, 2, 2, 0}) {
    CHECK(sums.sample(index).at(0) == row({expected[index]}));
  }
  CHECK(runs == 5);
}

TEST_CASE("speech that is too long is cut, and so is its length") {
  const std::vector<tensor> inputs = padded_speech{2, 1}({floats({4, 1}, {1, 2, 3, 4})});
  CHECK(inputs == std::vector{floats({2, 1}, {1, 2}), scalar_tensor<std::int64_t>(1)});
}

TEST_CASE("ROCMetric adds each embedding to its mirror image, and takes the first quarter of the labels") {
  std::vector<scored_pair> samples;
  for (int index = 0; index < 16; ++index) {
    const bool is_stranger = index == 3 || index == 7;  // the second of pairs 1 and 3
    const bool is_match = index == 0 || index == 2;
    samples.push_back({{row({1, is_stranger ? 9.0F : 0.0F})}, {row({is_match ? 1.0F : 0.0F})}});
  }
  CHECK(compass_figure("ROCMetric(2)", samples) == 1);
}

}  // namespace
}  // namespace requant::detail::cfg::compass_tests
