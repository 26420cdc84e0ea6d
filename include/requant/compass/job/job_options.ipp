// The data sets and metrics that a job knows by default.
#pragma once

#include <memory>

#include <requant/compass/job/datasets.hpp>
#include <requant/compass/job/job_options.hpp>
#include <requant/compass/job/metrics.hpp>

namespace requant::detail::cfg {

REQUANT_API dataset_catalogue builtin_datasets() {
  dataset_catalogue known;
  add_general_datasets(known);
  add_picture_datasets(known);
  add_sequence_datasets(known);
  return known;
}

REQUANT_API metric_catalogue builtin_compass_metrics() {
  metric_catalogue known = builtin_metrics();
  add_classification_plugins(known);
  add_likeness_plugins(known);
  add_mask_plugins(known);
  add_grouped_detectors(known);
  add_yolo_detectors(known);
  add_other_detectors(known);
  add_face_detectors(known);
  add_pose_plugins(known);
  add_sequence_plugins(known);

  static constexpr const char* refusal =
      "not supported: it computes no score, but saves mmdet3d's objects for that package; compare with sqnr or cosine";
  known.add("BEVFormerMetric", refusal, [](const word_list&) -> std::unique_ptr<metric> { fail(refusal); });
  return known;
}

}  // namespace requant::detail::cfg
