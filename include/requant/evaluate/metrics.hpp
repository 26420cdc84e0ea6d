// Figures of merit, gathered a sample at a time, and made from their names.
#pragma once

#include <memory>
#include <string_view>

#include <requant/evaluate/metric.hpp>

namespace requant {

/// The metrics that docs/metrics.md describes. Add your own to the copy.
REQUANT_API metric_catalogue builtin_metrics();

/// Makes a metric from its name and arguments, such as "top5", "psnr(255)" or "coco-map(yolov8, 0.001, 0.7)".
REQUANT_API std::unique_ptr<metric> make_metric(std::string_view words,
                                                const metric_catalogue& known = builtin_metrics());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/evaluate/metrics.ipp>
#endif
