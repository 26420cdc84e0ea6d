// Compass's metrics of object and face detectors.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <requant/compass/job/metrics/adaptation.hpp>
#include <requant/evaluate/metrics/decoders/by_name.hpp>
#include <requant/evaluate/metrics/face_precision.hpp>
#include <requant/files/file.hpp>

namespace requant::detail::cfg {

/// Which outputs hold the result of Compass's NMS layer, whose boxes come in one group for each class.
struct grouped_boxes {
  std::size_t outputs;  ///< how many the model has
  std::size_t group_count;
  std::size_t group_classes;
  std::size_t corners;
  std::size_t group_sizes;
  std::size_t scores;
  bool allows_more = false;
  double first_class = 0;  ///< lower ones are dropped, and the rest renumbered from 0

  REQUANT_LAZY void operator()(std::vector<tensor>& results, std::vector<tensor>&) const {
    require(results.size() == outputs || (allows_more && results.size() > outputs), "the model must have ", outputs,
            " outputs, not ", results.size());
    const auto numbers = [&](std::size_t output) { return to_vector<double>(results[output]); };
    const std::vector<double> classes = numbers(group_classes);
    const std::vector<double> boxes = numbers(corners);
    const std::vector<double> confidences = numbers(scores);
    const std::vector<std::int64_t> groups = indices_in(results[group_count], "the count of classes");
    const std::vector<std::int64_t> sizes = indices_in(results[group_sizes], "the count of boxes");
    require(groups.size() == 1 && std::cmp_less_equal(groups[0], std::min(classes.size(), sizes.size())),
            "the outputs do not hold ", groups, " classes");
    std::vector<double> rows;
    for (std::size_t group = 0, box = 0; std::cmp_less(group, groups[0]); ++group) {
      for (std::int64_t member = 0; member < sizes[group]; ++member, ++box) {
        require(box < confidences.size() && box < boxes.size() / 4, "the outputs count more boxes than they hold");
        if (classes[group] < first_class) continue;
        std::ranges::copy(std::span(boxes).subspan(4 * box, 4), std::back_inserter(rows));
        rows.insert(rows.end(), {confidences[box], classes[group] - first_class});
      }
    }
    results = {tensor(shape{static_cast<std::int64_t>(rows.size() / 6), 6}, rows)};
  }
};

/// How a label's rows relate to the decoder's boxes.
struct label_frame {
  bool is_top_first = false;

  /// Of the picture, if the decoder gives pixels. Labels that all lie below 2 are fractions of it.
  double width = 1;
  double height = 1;

  /// If not 0, the label's picture, whose height and width are the second array, was fitted into a square of this side.
  double letterbox = 0;

  REQUANT_LAZY void operator()(std::vector<tensor>&, std::vector<tensor>& labels) const {
    if (labels[0].size() == 0) return;
    const row_matrix given(labels[0], "the label");
    if (given.columns() < 5) return;  // which the metric refuses
    bool are_fractions = true;
    for (std::size_t i = 0; i < given.rows(); ++i) {
      are_fractions = are_fractions && (given.row(i)[0] < 0 || std::ranges::max(given.row(i).subspan(1, 4)) < 2);
    }
    const std::array shares = shares_of_square(labels);
    labels[0] = converted(labels[0], dtype::float64);
    for (std::size_t i = 0; i < given.rows(); ++i) {
      const std::span<double> corners = labels[0].values<double>().subspan(i * given.columns() + 1, 4);
      for (std::size_t place = 0; place < 4; ++place) {
        const std::size_t axis = place % 2;
        const double own = given.row(i)[1 + (is_top_first ? place ^ 1U : place)];
        const double unit = axis == 0 ? width : height;
        corners[place] = (own * shares[axis] + (1 - shares[axis]) / 2) * (are_fractions ? unit : 1);
      }
    }
  }

 private:
  /// Of its width and of its height, that the picture fills.
  REQUANT_LAZY std::array<double, 2> shares_of_square(const std::vector<tensor>& labels) const {
    if (letterbox == 0) return {1, 1};
    require(labels.size() == 2 && labels[1].size() == 2,
            "a letterbox needs each picture's height and width in its label");
    const std::vector<double> size = to_vector<double>(labels[1]);
    const auto share = [&](double side) {
      return std::nearbyint(side * letterbox / std::max(size[0], size[1])) / letterbox;
    };
    return {share(size[1]), share(size[0])};
  }
};

/// A detector's decoding and labels, in the library's terms.
struct detector {
  word_list decoding;
  adaptation adapt{};
  std::vector<std::size_t> outputs{};  ///< those that the decoder takes, in its order; none for all
  std::optional<detection::box> window{};
  std::function<void(detection::find&)> finish{};

  REQUANT_LAZY detection::decoding made() const {
    detection::decoding result = detection::decoding_from(decoding);
    result.window = window;
    result.finish = finish;
    if (outputs.empty()) return result;
    result.decode = [order = outputs, decode = result.decode](std::span<const tensor> all, double least_score) {
      require(all.size() == order.size(), "the model must have ", order.size(), " outputs, not ", all.size());
      std::vector<tensor> ordered;
      for (const std::size_t position : order) {
        ordered.push_back(all[position]);
      }
      return decode(ordered, least_score);
    };
    return result;
  }
};

inline constexpr const char* any_number = "1000000";  ///< of boxes that survive suppression

REQUANT_LAZY std::unique_ptr<metric> voc_map_of(detection::decoding decoding, adaptation adapt,
                                                const detection::rules& rules = detection::voc_rules) {
  return adapted_by_picture(std::make_unique<detection::mean_average_precision<>>(rules, std::move(decoding)),
                            std::move(adapt));
}

REQUANT_LAZY void add_detector(metric_catalogue& known, const char* name, const word_list& defaults,
                               const std::function<detector(const word_list&)>& describe) {
  add_metric(known, name, "voc-map with the decoder " + describe(defaults).decoding[0], defaults,
             [describe](const word_list& given) {
               const detector described = describe(given);
               return voc_map_of(described.made(), described.adapt);
             });
}

REQUANT_LAZY void add_fixed_detector(metric_catalogue& known, const char* name, const word_list& unused_arguments,
                                     const detector& fixed) {
  add_detector(known, name, unused_arguments, [fixed](const word_list&) { return fixed; });
}

/// From COCO's ids, 1 to 90, to the 80 that are in use, counted from 0.
REQUANT_LAZY std::int64_t coco_class_of(std::int64_t id) {
  constexpr std::array unused{12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
  return id - 1 - std::ranges::count_if(unused, [id](int gap) { return gap < id; });
}

REQUANT_LAZY void add_grouped_detectors(metric_catalogue& known) {
  const auto add = [&](const char* name, grouped_boxes layout) {
    add_metric(known, name, text("(CLASSES, FIRST): voc-map on the ", layout.outputs, " outputs of decoding and NMS"),
               {"90", "0"}, [layout](const word_list& given) {
                 grouped_boxes numbered = layout;
                 numbered.first_class = spelling::number<int>(given[1]);
                 return adapted_by_picture(make_metric("voc-map(boxes,-inf)"), numbered);
               });
  };
  add("mAPMetric", {6, 0, 1, 2, 3, 4});
  add("SSDmAPMetric", {9, 2, 4, 5, 6, 7});
  add("RetinenateOnnxmAPMetric", {9, 2, 4, 5, 6, 7, true});
  add("YOLOVOCmAPMetric", {9, 4, 3, 5, 6, 7});
  add("FasterRcnnCaffemAPMetric", {9, 4, 3, 5, 6, 7, true});
  add("FasterRcnnTorchmAPMetric", {9, 4, 3, 5, 6, 7, true});
  add("FasterRcnnTFmAPMetric", {11, 6, 5, 7, 8, 9, true});
}

REQUANT_LAZY double side_from(const std::string& words) { return spelling::number_within(words, 1.0, 1e6); }

/// From (SIZE, SCORE, OVERLAP, LAYOUT, TINY, LETTERBOX).
REQUANT_LAZY detector yolov4(const word_list& given, const char* scores) {
  const std::string decoder = text(spelling::truth(given[4]) ? "yolov4-tiny(" : "yolov4(", given[3], ",", scores, ")");
  return {{decoder, given[1], given[2], any_number},
          label_frame{.is_top_first = true, .letterbox = spelling::truth(given[5]) ? side_from(given[0]) : 0}};
}

REQUANT_LAZY void add_yolo_detectors(metric_catalogue& known) {
  const label_frame fractions{true};
  const label_frame pixels{true, 640, 640};
  add_fixed_detector(known, "YOLOV1tinyVOCmAPMetric", {"90"}, {{"yolov1", "0.2", "0.5", any_number, "all"}, fractions});
  add_detector(known, "YOLOV3TfmAPMetric", {"416", "0.6", "0.5", "80"},
               [=](const word_list& given) { return detector{{"yolov3", given[1], given[2], any_number}, fractions}; });
  const word_list version_4{"416", "0.25", "0.45", "NHWC", "false", "false"};
  add_detector(known, "YOLOV4OnnxmAPMetric", version_4,
               [](const word_list& given) { return yolov4(given, "probabilities"); });
  add_detector(known, "YOLOV4torchmAPMetric", version_4,
               [](const word_list& given) { return yolov4(given, "logits"); });
  add_detector(known, "YOLOV4tflitemAPMetric", {"512", "0.25", "0.45"}, [](const word_list& given) {
    const double side = side_from(given[0]);
    return detector{.decoding = {"centres", given[1], given[2], any_number},
                    .adapt = label_frame{true, side, side},
                    .window = detection::box{0, 0, side - 1, side - 1}};
  });
  add_fixed_detector(known, "YOLOV5cocomAPMetric", {"90"}, {{"yolov5", "0.25", "0.45"}, label_frame{false, 640, 640}});
  add_fixed_detector(known, "YOLOV5onnxmAPMetric", {"90"}, {{"yolov5", "0.25", "0.45"}, pixels});
  add_fixed_detector(known, "YOLOV5tflitemAPMetric", {"90"}, {{"yolov5", "0.25", "0.45"}, fractions});
  add_fixed_detector(known, "YOLOXcocomAPMetric", {"90"}, {{"yolox", "0.25", "0.45"}, pixels});
  add_detector(known, "YOLOV8onnxmAPMetric", {"80", "640", "0.25", "0.45"}, [](const word_list& given) {
    return detector{{"yolov8", given[2], given[3]}, label_frame{true, side_from(given[1]), side_from(given[1])}};
  });
}

/// A number of the JSON object in `file`, if that is given and has it.
template <class Json = nlohmann::ordered_json>
double json_number(const std::string& file, const char* key, double otherwise) {
  if (file.empty()) return otherwise;
  const auto settings = Json::parse(mapped_file(file).text(), nullptr, false);
  require(settings.is_object(), file, ": is not a JSON object");
  if (!settings.contains(key)) return otherwise;
  require(settings[key].is_number(), file, ": ", key, " is not a number");
  return settings[key].template get<double>();
}

/// From (ANCHORS, DECODING.json, NMS.json, CLASSES, NAME). Anchors, offsets and labels all have y first.
REQUANT_LAZY std::unique_ptr<metric> mobiledet_precision(const word_list& given) {
  require(!given[0].empty(), "needs its anchors, as in MobileDetSSDmAPMetric(anchors.npy)");
  const bool has_80_classes = spelling::choice(given[3], {"90", "80"}) == 1;
  detection::rules rules = detection::voc_rules;
  rules.most_finds = static_cast<std::size_t>(std::clamp(json_number(given[2], "max_output_size", 100), 1.0, 1e6));
  const auto decode = [ssd = detection::ssd_decoder(load_array(given[0], "anchors")),
                       classes = json_number(given[1], "class_num", 90)](std::span<const tensor> outputs,
                                                                         double least) {
    const auto columns = static_cast<double>(row_matrix(outputs.back(), "the output of scores").columns());
    require(columns == classes + 1, "the last output must score the background and class_num = ", classes, " classes");
    return ssd(outputs, least);
  };
  const auto renumber = [has_80_classes](detection::find& each) {
    each.category = has_80_classes ? coco_class_of(each.category) : each.category - 1;
  };
  const double least_score =
      std::max(json_number(given[1], "score_threshold", 0.3), json_number(given[2], "score_threshold", 0));
  return voc_map_of({.decode = decode,
                     .least_score = least_score,
                     .most_overlap = json_number(given[2], "iou_threshold", 0.6),
                     .most_kept = 1000,
                     .window = detection::box{0, 0, 1, 1},
                     .finish = renumber},
                    {}, rules);
}

REQUANT_LAZY void add_other_detectors(metric_catalogue& known) {
  add_fixed_detector(known, "FcosmAPMetric", {"80", "0"},
                     {{"corners", "0.2", "0.5", any_number}, label_frame{true, 1216, 800}});
  add_fixed_detector(known, "CenterNetMetric", {}, {{"centernet(NHWC)", "0.3", "0.3", any_number}, {}, {2, 0, 1}});
  add_fixed_detector(known, "DetrmAPMetric", {"90", "0"},
                     {.decoding = {"detr", "0.7"}, .adapt = label_frame{true}, .finish = [](detection::find& each) {
                        each.category = coco_class_of(each.category);
                      }});
  add_fixed_detector(known, "retinanetmAP", {}, {{"retinanet", "0.5", "0.95"}, label_frame{true, 640, 480}});
  add_detector(known, "efficientdetmAP", {"512"}, [](const word_list& given) {
    return detector{{text("efficientdet(", given[0], ")"), "0.05", "0.5", "1000", "all"},
                    label_frame{false, side_from(given[0]), side_from(given[0])}};
  });
  add_metric(known, "MobileDetSSDmAPMetric",
             "(ANCHORS, DECODING.json, NMS.json, CLASSES): voc-map with the decoder ssd", {"", "", "", "90", ""},
             mobiledet_precision<>);
}

/// From rows of (left, top, right, bottom) in fractions of 1024 pixels, of which those of zeros are padding.
REQUANT_LAZY void number_faces(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  const std::vector<double> corners = to_vector<double>(labels[0]);
  require(corners.empty() || (labels[0].rank() > 0 && labels[0].extents().back() == 4), "the label, of shape ",
          labels[0].extents(), ", is not rows of four coordinates");
  std::vector<double> rows;
  for (std::span<const double> rest = corners; !rest.empty(); rest = rest.subspan(4)) {
    rows.push_back(std::ranges::count(rest.first(4), 0.0) == 4 ? -1 : 0);
    std::ranges::copy(rest.first(4), std::back_inserter(rows));
  }
  labels = {tensor(shape{std::ssize(rows) / 5, 5}, rows)};
  label_frame{false, 1024, 1024}(outputs, labels);
}

/// Of the faces of widerfaceDataset, those that one level of difficulty does not list are ignored.
struct listed_faces {
  std::size_t level;

  REQUANT_LAZY void operator()(std::vector<tensor>&, std::vector<tensor>& labels) const {
    require(labels.size() == 4 && labels[0].size() % 4 == 0, "the labels must be those of widerfaceDataset");
    const std::vector<double> faces = to_vector<double>(labels[0]);
    const std::vector<std::int64_t> listed = indices_in(labels[1 + level], "the list of faces");
    for (const std::int64_t number : listed) {
      require(1 <= number && number <= std::ssize(faces) / 4, "the label lists face ", number, ", but has 1 to ",
              faces.size() / 4);
    }
    std::vector<double> rows;
    for (std::int64_t number = 1; number <= std::ssize(faces) / 4; ++number) {
      const auto face = std::span(faces).subspan(static_cast<std::size_t>(4 * (number - 1)), 4);
      const double is_ignored = std::ranges::count(listed, number) == 0 ? 1 : 0;
      rows.insert(rows.end(), {0, face[0], face[1], face[0] + face[2], face[1] + face[3], is_ignored});
    }
    labels = {tensor(shape{std::ssize(rows) / 6, 6}, rows)};
  }
};

REQUANT_LAZY void add_face_detectors(metric_catalogue& known) {
  const auto add = [&](const char* name, const detector& described, double least_overlap) {
    add_metric(known, name, "(easy, medium or hard): wider-ap with the decoder " + described.decoding[0], {"easy"},
               [=](const word_list& given) {
                 return adapted(std::make_unique<detection::face_precision<>>(described.made(), least_overlap, 500),
                                listed_faces{spelling::choice(given[0], {"easy", "medium", "hard"})});
               });
  };
  const auto to_whole_pixels = [](detection::find& each) {
    const detection::box where = each.where;
    each.where = {std::trunc(320 * where.left), std::trunc(240 * where.top), std::trunc(320 * where.right),
                  std::trunc(240 * where.bottom)};
  };
  add("WiderFaceMetric", {{"centerface", "0.123", "0.3", any_number}}, 0.5);
  add("CenterFaceMetric", {{"centerface", "0.123", "0.3", any_number}}, 0.5);
  add("RetinafaceboxMetric", {{"retinaface", "0.02", "0.4", any_number}}, 0.5);
  add("lightfaceMetric", {.decoding = {"corners(1)", "0.65", "0.3", any_number}, .finish = to_whole_pixels}, 0.45);
  add_fixed_detector(known, "faceboxMetric", {}, {{"faceboxes", "0.05", "0.3", any_number}, number_faces<>});
}

}  // namespace requant::detail::cfg
