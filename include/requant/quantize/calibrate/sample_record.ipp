// Keeping samples, and merging records.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/quantize/calibrate/sample_record.hpp>

namespace requant::detail {

REQUANT_API std::size_t bytes_in(std::span<const tensor> tensors) noexcept {
  std::size_t total = 0;
  for (const tensor& held : tensors) {
    total += held.bytes().size();
  }
  return total;
}

REQUANT_API void sample_record::offer(kept_sample candidate) {
  auto place = pool.end();
  if (!is_ordered()) place = std::ranges::lower_bound(pool, candidate.checksum, {}, &kept_sample::checksum);
  if (place != pool.end() && place->checksum == candidate.checksum) return;
  pool.insert(place, std::move(candidate));
  trim(limit);
}

REQUANT_API void sample_record::trim(pool_limit most) {
  std::size_t kept = 0;
  for (std::size_t bytes = 0; kept < std::min(pool.size(), most.samples) && bytes < most.bytes; ++kept) {
    bytes += bytes_in(pool[kept].inputs);
  }
  pool.resize(kept);
}

REQUANT_API void sample_record::append(sample_record later) {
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

}  // namespace requant::detail
