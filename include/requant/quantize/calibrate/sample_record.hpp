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

  REQUANT_LAZY void offer(kept_sample candidate) {
    auto place = pool.end();
    if (!is_ordered()) place = std::ranges::lower_bound(pool, candidate.checksum, {}, &kept_sample::checksum);
    if (place != pool.end() && place->checksum == candidate.checksum) return;
    pool.insert(place, std::move(candidate));
    trim(limit);
  }

  REQUANT_LAZY void trim(pool_limit most) {
    std::size_t kept = 0;
    for (std::size_t bytes = 0; kept < std::min(pool.size(), most.samples) && bytes < most.bytes; ++kept) {
      bytes += bytes_in(pool[kept].inputs);
    }
    pool.resize(kept);
  }

  REQUANT_LAZY void append(sample_record later) {
    require(samples == 0 || !later.is_stream, "the statistics of a streaming model cannot be merged");
    is_stream = later.is_stream;
    is_carried = samples == 0 ? later.is_carried : is_carried;
    limit.samples = samples == 0 ? later.limit.samples : std::max(limit.samples, later.limit.samples);
    has_extremes = has_extremes && later.has_extremes;
    for (auto& [name, seen] : later.values) {
      values[name].append(std::move(seen), samples);
    }
    for (kept_sample& kept : later.pool) {
      offer(std::move(kept));
    }
    samples += later.samples;
  }
};

}  // namespace requant::detail
