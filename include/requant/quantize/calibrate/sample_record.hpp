// All that calibration keeps of a run of samples. The records of two runs merge into that of the whole, exactly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include <requant/graph/tensor.hpp>
#include <requant/quantize/calibrate/statistics.hpp>

namespace requant::detail {

REQUANT_API std::size_t bytes_in(std::span<const tensor> tensors) noexcept;

/// A sample that is kept, to tune and to judge models on.
struct kept_sample {
  std::vector<tensor> inputs;
  std::uint32_t checksum = 0;
};

/// How many samples a record keeps. It takes no more once they have `bytes`.
struct pool_limit {
  std::size_t samples = std::numeric_limits<std::size_t>::max();
  std::size_t bytes = std::numeric_limits<std::size_t>::max();

  /// As many as `quantize` uses.
  static constexpr pool_limit usual(bool is_ordered) noexcept {
    return {is_ordered ? 512U : 128U, std::size_t{64} << 20};
  }
};

struct sample_record {
  std::uint64_t samples = 0;
  bool is_stream = false;    ///< the model remembers earlier samples
  bool is_carried = false;   ///< an input of each sample is an output of the one before
  bool has_extremes = true;  ///< each value's `recent` is filled in
  model_statistics values{};

  /// The samples with the least checksums: a fair draw that does not depend on their order or on how they were split.
  /// Where their order matters, the first ones.
  std::vector<kept_sample> pool{};
  pool_limit limit{};

  bool is_ordered() const noexcept { return is_stream || is_carried; }

  REQUANT_API void offer(kept_sample candidate);

  REQUANT_API void trim(pool_limit most);

  REQUANT_API void append(sample_record later);
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/calibrate/sample_record.ipp>
#endif
