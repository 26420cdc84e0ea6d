// All that calibration keeps of a run of samples. The records of two runs merge into that of the whole, exactly.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/quantize/calibrate/observers.hpp>

namespace requant::detail {

inline std::uint32_t checksum_of(std::span<const tensor> tensors) noexcept {
  std::uint32_t checksum = 0;
  for (const tensor& held : tensors) {
    checksum = crc32_of(held.bytes(), checksum);
  }
  return checksum;
}

inline std::size_t bytes_in(std::span<const tensor> tensors) noexcept {
  std::size_t total = 0;
  for (const tensor& held : tensors) {
    total += held.bytes().size();
  }
  return total;
}

/// A sample on which models are judged, with the float model's outputs.
struct check_sample {
  std::vector<tensor> inputs;
  std::vector<tensor> outputs;
  std::uint32_t checksum = 0;  ///< of the inputs

  std::size_t bytes() const noexcept { return bytes_in(inputs) + bytes_in(outputs); }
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
  model_statistics values;

  /// The samples with the least checksums: a fair draw that does not depend on their order or on how they were split.
  /// Of a stream, the first ones.
  std::vector<check_sample> checks;

  void offer(check_sample candidate, check_limit limit = {}) {
    auto place = checks.end();
    if (!is_stream) place = std::ranges::lower_bound(checks, candidate.checksum, {}, &check_sample::checksum);
    if (place != checks.end() && place->checksum == candidate.checksum) return;
    checks.insert(place, std::move(candidate));
    trim(limit);
  }

  void trim(check_limit limit) {
    std::size_t kept = 0;
    for (std::size_t bytes = 0; kept < std::min(checks.size(), limit.samples) && bytes < limit.bytes; ++kept) {
      bytes += checks[kept].bytes();
    }
    checks.resize(kept);
  }

  void append(sample_record later) {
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

/// Runs the samples from `first` up to `end`, and calls `progress(done, total)` after each. Without a `limit`, it keeps
/// as many as models are judged on.
template <class Progress>
sample_record record_samples(watched_model& reference, data_source& data, std::size_t first, std::size_t end,
                             const wanted_statistics& wanted, std::optional<check_limit> limit,
                             const Progress& progress) {
  sample_record record{.has_extremes = wanted.recent};
  statistics_collector collector(wanted);
  for (std::size_t index = first; index < end; ++index) {
    check_sample ran{checked_sample(data, index, reference.model())};
    if (index == first) record.is_stream = reference.has_state(ran.inputs);
    require(!record.is_stream || end - first == data.size(),
            "a streaming model remembers earlier samples, so they cannot be split into shards");
    collector.sample = record.samples++;
    ran.outputs = reference.run(ran.inputs, collector);
    ran.checksum = checksum_of(ran.inputs);
    record.offer(std::move(ran), limit.value_or(check_limit::for_judging(record.is_stream)));
    progress(index + 1 - first, end - first);
  }
  record.values = std::move(collector.statistics);
  reference.reset();
  return record;
}

/// Replaces the checks of `record` with those that a run over `data` would have kept, as yet without their outputs.
inline void draw_checks(sample_record& record, data_source& data, const graph& model) {
  const check_limit limit = check_limit::for_judging(record.is_stream);
  record.checks.clear();
  for (std::size_t index = 0; index < (record.is_stream ? std::min(data.size(), limit.samples) : data.size());
       ++index) {
    check_sample drawn{checked_sample(data, index, model)};
    drawn.checksum = checksum_of(drawn.inputs);
    record.offer(std::move(drawn), limit);
  }
}

}  // namespace requant::detail
