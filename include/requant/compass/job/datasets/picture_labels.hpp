// The pickled labels of Compass's data sets of pictures, as the arrays that its metrics take here.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <requant/compass/job/datasets/arrays.hpp>
#include <requant/evaluate/metrics/keypoints.hpp>

namespace requant::detail::cfg {

/// Item `index` of a list, or that row of an array.
REQUANT_LAZY tensor field_of(const pickled& record, std::size_t index) {
  return record.is_list() || record.is_dictionary() ? record.item(index).numbers() : record.stored().sample(index);
}

/// From (classes, tops, lefts, bottoms, rights[, ..., the picture's height and width]) to rows of the first five, which
/// are padded with a class of -1, and then any size.
REQUANT_LAZY std::vector<tensor> box_rows(const pickled& record, std::size_t rows) {
  std::vector<double> numbers(5 * rows, -1);
  const std::size_t objects = field_of(record, 0).size();
  for (std::size_t field = 0; field < 5; ++field) {
    const std::vector<double> column = to_vector<double>(field_of(record, field));
    require(column.size() == objects, "has ", objects, " classes, but ", column.size(), " of a coordinate");
    for (std::size_t row = 0; row < objects; ++row) {
      numbers[5 * row + field] = column[row];
    }
  }
  std::vector<tensor> label{tensor(shape{static_cast<std::int64_t>(rows), 5}, numbers)};
  if (record.is_list() && record.items().size() > 5 && !record.items().back().is_string()) {
    label.push_back(record.items().back().numbers());
  }
  return label;
}

/// What is not a dictionary holds the rows already.
REQUANT_LAZY std::unique_ptr<data_source> box_labels(const dataset_request& request, std::size_t samples) {
  const std::optional<pickled> all = array_file(request.labels).objects();
  if (!all || !all->is_dictionary()) return array_labels(request, samples);
  const std::vector<pickled> records = records_in(request.labels, samples);
  std::size_t most_objects = 0;
  for (const pickled& record : records) {
    most_objects = std::max(most_objects, within(request.labels.string(), [&] { return field_of(record, 0).size(); }));
  }
  return from_records(request.labels, records, [=](const pickled& record) { return box_rows(record, most_objects); });
}

/// Rows of (x, y, width, height), and the numbers from 1 of the faces that count as easy, as medium and as hard.
REQUANT_LAZY std::unique_ptr<data_source> face_labels(const dataset_request& request, std::size_t samples) {
  return from_records(request.labels, records_in(request.labels, samples), [](const pickled& record) {
    return std::vector{field_of(record, 0), field_of(record, 1), field_of(record, 2), field_of(record, 3)};
  });
}

/// From (lanes, heights) to a row of the heights and then one for each lane.
REQUANT_LAZY std::unique_ptr<data_source> lane_labels(const dataset_request& request, std::size_t samples) {
  return from_records(request.labels, records_in(request.labels, samples), [](const pickled& record) {
    std::vector<double> rows = to_vector<double>(field_of(record, 1));
    const std::int64_t heights = std::ssize(rows);
    const tensor lanes = field_of(record, 0);
    require(heights > 0 && (lanes.size() == 0 || (lanes.rank() == 2 && lanes.extents()[1] == heights)),
            "lanes of shape ", lanes.extents(), " do not fit ", heights, " heights");
    std::ranges::copy(to_vector<double>(lanes), std::back_inserter(rows));
    return std::vector{tensor(shape{std::ssize(rows) / heights, heights}, rows)};
  });
}

/// The rows that `oks` takes, and the picture's width and height.
REQUANT_LAZY std::unique_ptr<data_source> person_labels(const dataset_request& request, std::size_t samples) {
  return from_records(request.labels, records_in(request.labels, samples), [](const pickled& record) {
    constexpr std::size_t per_person = 3 * keypoint_similarity<>::joints;
    const auto numbers = [&](const char* key) { return to_vector<double>(record.at(key).numbers()); };
    const std::vector<double> joints = numbers("keypoints");
    const std::vector<double> areas = numbers("area");
    const std::vector<double> boxes = numbers("bbox");
    require(joints.size() == per_person * areas.size() && boxes.size() == 4 * areas.size(),
            "has not 17 keypoints and a box for each of ", areas.size(), " areas");
    std::vector<double> rows;
    for (std::size_t person = 0; person < areas.size(); ++person) {
      std::ranges::copy(std::span(joints).subspan(person * per_person, per_person), std::back_inserter(rows));
      rows.push_back(areas[person]);
      std::ranges::copy(std::span(boxes).subspan(4 * person, 4), std::back_inserter(rows));
    }
    return std::vector{tensor(shape{std::ssize(areas), keypoint_similarity<>::label_columns}, rows),
                       record.at("shape").numbers()};
  });
}

/// Rows of (x, y, the diagonal of the head's box or 0 for a missing joint), and the crop's (x, y, side). In the file
/// the samples lie along the last axis, but for the centres and scales.
REQUANT_LAZY std::unique_ptr<data_source> joint_labels(const dataset_request& request, std::size_t) {
  const pickled all = objects_in(request.labels);
  return within(request.labels.string(), [&] {
    const auto numbers = [&](const char* key) { return to_vector<double>(all.at(key).numbers()); };
    const std::vector<double> places = numbers("pos_gt_src");
    const std::vector<double> missing = numbers("jnt_missing");
    const std::vector<double> heads = numbers("headboxes_src");
    const std::vector<double> centres = numbers("center");
    const std::vector<double> scales = numbers("scale");
    const std::size_t count = scales.size();
    require(count > 0 && missing.size() % count == 0 && places.size() == 2 * missing.size() &&
                heads.size() == 4 * count && centres.size() == 2 * count,
            "the arrays do not all hold the ", count, " samples that 'scale' does");
    return std::make_unique<computed_samples>(request.labels.string(), count, [=](std::size_t index) {
      constexpr double side_at_scale_1 = 200;
      const auto own = [&](const std::vector<double>& array, std::size_t row) { return array[row * count + index]; };
      const double head = std::hypot(own(heads, 2) - own(heads, 0), own(heads, 3) - own(heads, 1));
      std::vector<double> rows;
      for (std::size_t joint = 0; joint < missing.size() / count; ++joint) {
        rows.insert(rows.end(),
                    {own(places, 2 * joint), own(places, 2 * joint + 1), own(missing, joint) != 0 ? 0 : head});
      }
      return std::vector{
          tensor(shape{std::ssize(rows) / 3, 3}, rows),
          vector_tensor<double>({centres[2 * index], centres[2 * index + 1], side_at_scale_1 * scales[index]})};
    });
  });
}

/// Each record is three dictionaries, of which the last says whether the sample's pair is one person.
REQUANT_LAZY std::unique_ptr<data_source> pair_labels(const dataset_request& request, std::size_t) {
  const pickled all = objects_in(request.labels);
  const std::vector<pickled> records = within(request.labels.string(), [&] { return all.items(); });
  return from_records(request.labels, records, [](const pickled& record) {
    const pickled flag = record.item(2).at("sameflag");
    return std::vector{flag.is_string() ? scalar_tensor(spelling::number<std::int64_t>(flag.string()))
                                        : flag.numbers()};
  });
}

/// A picture [3, height, width] with its colours reversed, and the (height, width, scale) that the proposals need.
REQUANT_LAZY std::vector<tensor> with_picture_size(std::vector<tensor> sample) {
  const tensor picture = picture_changes{.moves_channels_last = true}.of(std::move(sample.front()));
  const shape& size = picture.extents();
  return {picture_changes{.reverses_colours = true, .moves_channels_first = true}.of(picture),
          vector_tensor<std::int64_t>({size[0], size[1], 1})};
}

}  // namespace requant::detail::cfg
