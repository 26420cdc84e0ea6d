// Operators that scale each row, or group, by a statistic of its own.
#pragma once

#include <cstdint>
#include <string_view>

#include <requant/graph/attributes.hpp>
#include <requant/graph/family.hpp>

namespace requant {
namespace detail {

/// The statistics are taken over all the axes from `axis` on.
struct normalised_rows {
  std::int64_t axis = -1;
  float epsilon = 1e-5F;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("epsilon", epsilon);
  }
};

/// What Softmax and LogSoftmax share.
struct along_one_axis {
  std::int64_t axis = -1;

  void fields(auto& visit) { visit("axis", axis); }
};

}  // namespace detail

namespace ops {

/// y = e^x / sum of e^x along `axis`. The optional input `mask` is broadcast to x. It holds either booleans, of which
/// true keeps a score, or in the float form numbers that are added to the scores. A row whose booleans keep nothing is
/// uniform; a row of minus infinities is NaN.
struct softmax : detail::along_one_axis {
  static constexpr std::string_view name = "Softmax";

  shared_tensor table{};  ///< if set, the quantized form is `kernels::table_softmax` with this table

  void fields(auto& visit) {
    along_one_axis::fields(visit);
    visit("table", table);
  }
};

/// y = x - ln(sum of e^x) along `axis`.
struct log_softmax : detail::along_one_axis {
  static constexpr std::string_view name = "LogSoftmax";
};

/// y = (x - mean) / sqrt(variance + epsilon) * scale + bias over the axes from `axis` on. The float form can also give
/// the mean and the inverse of the root.
struct layer_normalization : detail::normalised_rows {
  static constexpr std::string_view name = "LayerNormalization";
};

/// y = x / sqrt(mean of x^2 + epsilon) * scale + bias over the axes from `axis` on.
struct rms_normalization : detail::normalised_rows {
  static constexpr std::string_view name = "RMSNormalization";
};

/// Normalises x = [N, spatial..., C] over the spatial axes and each of `num_groups` runs of channels.
struct group_normalization {
  static constexpr std::string_view name = "GroupNormalization";

  std::int64_t num_groups = 1;
  float epsilon = 1e-5F;

  void fields(auto& visit) {
    visit("num_groups", num_groups);
    visit("epsilon", epsilon);
  }
};

using normalisation_family = family<softmax, log_softmax, layer_normalization, rms_normalization, group_normalization>;

}  // namespace ops
}  // namespace requant
