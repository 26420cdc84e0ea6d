// All that calibration keeps of a run of samples. The records of two runs merge into that of the whole, exactly.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/tensor.hpp>
#include <requant/quantize/calibrate/statistics.hpp>

namespace requant::detail {

REQUANT_LAZY std::size_t bytes_in(std::span<const tensor> tensors) noexcept {
  std::size_t total = 0;
  for (const tensor& held : tensors) {
    total += held.bytes().size();
  }
  return total;
}

/// A sample on which models are judged, with the float model's outputs.
struct check_sample {
  std::vector<tensor> inputs;
  std::vector<tensor> outputs{};
  std::uint32_t checksum = 0;  ///< of the inputs

  REQUANT_LAZY std::size_t bytes() const noexcept { return bytes_in(inputs) + bytes_in(outputs); }
};

/// How many samples a record keeps. It takes no more once they have `bytes`.
struct check_limit {
  std::size_t samples = std::numeric_limits<std::size_t>::max();
  std::size_t bytes = std::numeric_limits<std::size_t>::max();

  /// As many as models are judged on.
  static constexpr check_limit for_judging(bool is_stream) noexcept {
    return {is_stream ? 256U : 16U, std::size_t{64} << 20};
  }
};

struct sample_record {
  std::uint64_t samples = 0;
  bool is_stream = false;    ///< the model remembers earlier samples
  bool has_extremes = true;  ///< each value's `recent` is filled in
  model_statistics values{};

  /// The samples with the least checksums: a fair draw that does not depend on their order or on how they were split.
  /// Of a stream, the first ones.
  std::vector<check_sample> checks{};

  REQUANT_LAZY void offer(check_sample candidate, check_limit limit = {}) {
    auto place = checks.end();
    if (!is_stream) place = std::ranges::lower_bound(checks, candidate.checksum, {}, &check_sample::checksum);
    if (place != checks.end() && place->checksum == candidate.checksum) return;
    checks.insert(place, std::move(candidate));
    trim(limit);
  }

  REQUANT_LAZY void trim(check_limit limit) {
    std::size_t kept = 0;
    for (std::size_t bytes = 0; kept < std::min(checks.size(), limit.samples) && bytes < limit.bytes; ++kept) {
      bytes += checks[kept].bytes();
    }
    checks.resize(kept);
  }

  REQUANT_LAZY void append(sample_record later) {
    require(samples == 0 || !later.is_stream, "the statistics of a streaming model cannot be merged");
    is_stream = later.is_stream;
    has_extremes = has_extremes && later.has_extremes;
    for (auto& [name, seen] : later.values) {
      values[name].append(std::move(seen), samples);
    }
    for (check_sample& check : later.checks) {
      offer(std::move(check));
    }
    samples += later.samples;
  }
};

}  // namespace requant::detail
