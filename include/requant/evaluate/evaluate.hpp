// Scoring a model on a data set, against labels or a reference model.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <requant/evaluate/clipping.hpp>
#include <requant/evaluate/feedback.hpp>
#include <requant/evaluate/metrics.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/runtime/session.hpp>

namespace requant {

struct evaluate_options {
  const tensor* labels = nullptr;       ///< the leading axis counts samples
  session* reference = nullptr;         ///< a model with the same inputs and outputs, usually the float one
  std::vector<carry> carried{};         ///< each model runs on its own state, and carried outputs are not scored
  data_source* label_source = nullptr;  ///< in place of `labels`, for labels that are large or made of several arrays
  clipping_meter* clipping = nullptr;   ///< is given the model's inputs
};

namespace detail {

/// The tensor at `index` along the leading axis.
REQUANT_API tensor row_of(const tensor& rows, std::size_t index);

}  // namespace detail

/// Runs the samples in order, and adds each to every metric.
REQUANT_API void evaluate(session& model, data_source& data, std::span<const std::unique_ptr<metric>> metrics,
                          const evaluate_options& options = {});

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/evaluate/evaluate.ipp>
#endif
