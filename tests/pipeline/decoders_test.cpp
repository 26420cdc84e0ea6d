// Worked examples of what tests/compass/recorded_plugins_test.cpp does not reach under the library's own names.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/data/numpy/array_column.hpp>
#include <requant/evaluate/metrics.hpp>
#include <requant/files/output_file.hpp>

#include "support/literals.hpp"
#include "support/temporary_folder.hpp"

namespace requant::pipeline_tests::decoders {
namespace {

using doctest::Contains;

double figure_of(std::string_view name, const std::vector<tensor>& outputs, const std::vector<tensor>& label) {
  const auto figure = make_metric(name);
  figure->add({outputs, {}, label.data(), label});
  return figure->result();
}

/// Scores [1, steps, classes] whose best classes are `path`.
tensor scores_along(const std::vector<std::size_t>& path, std::size_t classes) {
  tensor scores(dtype::float32, {1, std::ssize(path), static_cast<std::int64_t>(classes)});
  for (std::size_t step = 0; step < path.size(); ++step) {
    scores.values<float>()[step * classes + path[step]] = 1;
  }
  return scores;
}

TEST_CASE("CTC joins repeats before it drops blanks") {
  const tensor scores = scores_along({1, 1, 0, 1, 2, 2, 3}, 4);
  CHECK(figure_of("ctc-wer", {scores}, {test::list<int>({1, 1, 2, 3, -1})}) == 0);
  CHECK(figure_of("ctc-wer(-1)", {scores}, {test::list<int>({1, 1, 2, 3})}) == 50);  // heard: 1 0 1 2
  CHECK_THROWS_WITH(figure_of("ctc-wer(4)", {scores}, {test::list<int>({1})}), Contains("not one of 4 classes"));
}

TEST_CASE("text is spelt with a file of characters, however that is saved") {
  CHECK(figure_of("text-accuracy", {scores_along({11, 37, 2}, 38)}, {detail::bytes_of("a 1")}) == 100);
  const test::temporary_folder folder;
  const std::string name = detail::text("text-accuracy(", (folder / "keys.txt").string(), ")");
  for (const std::string_view keys : {"x\ny", "\xEF\xBB\xBFx\r\ny\r\n\r\n"}) {
    write_file(folder / "keys.txt", keys);
    CHECK(figure_of(name, {scores_along({1, 3, 2}, 4)}, {detail::bytes_of("x y")}) == 100);
    CHECK(figure_of(name, {scores_along({1, 3, 2}, 4)}, {detail::bytes_of("xy")}) == 0);
  }
  CHECK_THROWS_WITH(figure_of(name, {scores_along({4}, 5)}, {detail::bytes_of("x")}), Contains("only 3 characters"));
  CHECK_THROWS_WITH(figure_of(name, {scores_along({1}, 4)}, {test::list<int>({1})}), Contains("must be text"));
}

TEST_CASE("EfficientDet's anchors go through the shapes at each size") {
  // Anchor 5 of the first cell is 32 * 2^(1/3) = 40.3 pixels at 1 to 2: 28.5 by 57.0 about (4, 4). It moves by its
  // size.
  constexpr std::int64_t anchors = 9 * (256 + 64 + 16 + 4 + 1);
  tensor offsets(dtype::float32, {1, anchors, 4});
  tensor scores(dtype::float32, {1, anchors, 2});
  offsets.values<float>()[4 * 5] = offsets.values<float>()[4 * 5 + 1] = scores.values<float>()[2 * 5] = 1;
  const tensor label = test::floats({1, 5}, {0, 18.25F, 32.5F, 46.75F, 89.5F});
  CHECK(figure_of("coco-map(efficientdet(128))", {offsets, scores}, {label}) == 100);
  CHECK_THROWS_WITH(figure_of("coco-map(efficientdet)", {offsets, scores}, {label}), Contains("49104 anchors"));
}

TEST_CASE("CenterNet keeps a cell that no neighbour in its own class's map outshines") {
  // Two classes in a column of three cells. Class 0 peaks at the top, and class 1 in the middle.
  const tensor heat = test::floats({1, 2, 3, 1}, {0.9F, 0.8F, 0, 0, 0.5F, 0});
  const tensor sizes = test::floats({1, 2, 3, 1}, {1, 1, 1, 1, 1, 1});
  const tensor offsets = test::floats({1, 2, 3, 1}, {0.5F, 0.5F, 0.5F, 0.5F, 0.5F, 0.5F});
  const auto precision = [&](float category) {
    return figure_of("voc-map(centernet)", {heat, sizes, offsets}, {test::floats({5}, {category, 0, 0.33F, 1, 0.67F})});
  };
  CHECK(precision(0) == 0);
  CHECK(precision(1) == 100);
}

TEST_CASE("suppression may cross classes, and keeps a given number") {
  const std::vector outputs{test::floats({1, 3, 4}, {0, 0, 4, 4, 0, 0, 4, 4, 5, 5, 9, 9}),
                            test::floats({1, 3, 2}, {0.9F, 0, 0, 0.8F, 0, 0.7F})};
  const tensor label = test::floats({2, 5}, {1, 0, 0, 4, 4, 1, 5, 5, 9, 9});
  CHECK(figure_of("voc-map(corners)", outputs, {label}) == 100);
  CHECK(figure_of("voc-map(corners,0.1,0.5,300,all)", outputs, {label}) == 50);
  CHECK(figure_of("voc-map(corners,0.1,0.5,1)", outputs, {label}) == 0);
}

TEST_CASE("WIDER FACE counts a box's last pixel, and passes over a find of an ignored face") {
  // The third find shares 2 of the face's 4 pixels, and no area at all by VOC's rules.
  const tensor found = test::floats({3, 6}, {20, 20, 30, 30, 0.9F, 0, 50, 50, 60, 60, 0.8F, 0, 0, 0, 1, 0, 0.7F, 0});
  const tensor label = test::floats({2, 6}, {0, 0, 0, 1, 1, 0, 0, 20, 20, 30, 30, 1});
  CHECK(figure_of("wider-ap", {found}, {label}) == 50);
  CHECK(figure_of("voc-map", {found}, {label}) == 0);
}

TEST_CASE("a mask is stretched over its box, which may reach past the picture") {
  const std::vector label{test::truths({2, 2, 1}, {true, false, true, false}), test::list<int>({3})};
  const auto precision = [&](float left, float category) {
    return figure_of("mask-ap",
                     {test::floats({1, 6}, {left, 0, left + 4, 2, 0.9F, category}), test::floats({1, 1, 2}, {1, 0})},
                     label);
  };
  CHECK(precision(-1, 3) == 100);
  CHECK(precision(-1, 2) == 0);
  CHECK(precision(1, 3) == 0);
}

TEST_CASE("a person without labelled joints is found by a pose within the box") {
  std::vector<float> person(56);
  person[51] = person[54] = person[55] = 10;
  const auto found = [&](float place) {
    return figure_of("oks", {test::floats({1, 17, 2}, std::vector<float>(34, place))}, {test::floats({1, 56}, person)});
  };
  CHECK(found(5) == 100);
  CHECK(found(20) == 0);
}

TEST_CASE("a slanting lane allows more than 20 pixels along a row") {
  // A slope of 0.75 allows 25 pixels. The last row is padding.
  const tensor label = test::floats({3, 4}, {0, 40, 80, 120, 100, 130, 160, -2, -2, -2, -2, -2});
  const tensor found = test::floats({1, 2, 4}, {124, 130, 186, -2, -2, -2, -2, -2});
  CHECK(figure_of("lanes", {found}, {label}) == 75);
  CHECK(figure_of("lanes(missed)", {found}, {label}) == 100);
}

TEST_CASE("scores are resized to the label") {
  // Class 1 leads by -1 and 2 at the cells' centres, so by -1, -0.25, 1.25 and 2 at the pixels'.
  const tensor scores = test::floats({1, 2, 1, 2}, {0, 0, -1, 2});
  CHECK(figure_of("miou(NCHW,resized)", {scores}, {test::longs({2, 4}, {0, 0, 1, 1, 0, 0, 1, 1})}) == 100);
}

}  // namespace
}  // namespace requant::pipeline_tests::decoders
