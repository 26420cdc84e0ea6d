// All that calibration keeps of a run of samples. The records of two runs merge into that of the whole, exactly.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/calibrate/observers.hpp>
#include <requant/core/crc32.hpp>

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

struct sample_record {
  static constexpr std::size_t most_checks = 16;
  static constexpr std::size_t most_stream_checks = 256;
  static constexpr std::size_t most_check_bytes = std::size_t{64} << 20;

  std::uint64_t samples = 0;
  bool is_stream = false;  ///< the model remembers earlier samples
  model_statistics values;

  /// The samples with the least checksums: a fair draw that does not depend on their order or on how they were split.
  /// Of a stream, the first ones.
  std::vector<check_sample> checks;

  void offer(check_sample candidate) {
    auto place = checks.end();
    if (!is_stream) place = std::ranges::lower_bound(checks, candidate.checksum, {}, &check_sample::checksum);
    if (place != checks.end() && place->checksum == candidate.checksum) return;
    checks.insert(place, std::move(candidate));
    const std::size_t most = std::min(checks.size(), is_stream ? most_stream_checks : most_checks);
    std::size_t kept = 0;
    for (std::size_t bytes = 0; kept < most && bytes < most_check_bytes; ++kept) {
      bytes += checks[kept].bytes();
    }
    checks.resize(kept);
  }

  void append(sample_record later) {
    require(samples == 0 || !later.is_stream, "the statistics of a streaming model cannot be merged");
    is_stream = later.is_stream;
    for (auto& [name, seen] : later.values) {
      values[name].append(std::move(seen), samples);
    }
    for (check_sample& check : later.checks) {
      offer(std::move(check));
    }
    samples += later.samples;
  }
};

/// Runs the samples from `first` up to `end`, and calls `progress(done, total)` after each.
template <class Progress>
sample_record record_samples(watched_model& reference, data_source& data, std::size_t first, std::size_t end,
                             const wanted_statistics& wanted, const Progress& progress) {
  sample_record record;
  statistics_collector collector(wanted);
  for (std::size_t index = first; index < end; ++index) {
    check_sample ran{checked_sample(data, index, reference.model())};
    if (index == first) record.is_stream = reference.has_state(ran.inputs);
    require(!record.is_stream || end - first == data.size(),
            "a streaming model remembers earlier samples, so they cannot be split into shards");
    collector.sample = record.samples++;
    ran.outputs = reference.run(ran.inputs, collector);
    ran.checksum = checksum_of(ran.inputs);
    record.offer(std::move(ran));
    progress(index + 1 - first, end - first);
  }
  record.values = std::move(collector.statistics);
  reference.reset();
  return record;
}

}  // namespace requant::detail
