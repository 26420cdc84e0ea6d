// Running samples to make a record of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <requant/core/crc32.hpp>
#include <requant/quantize/calibrate/observers.hpp>
#include <requant/quantize/calibrate/sample_record.hpp>

namespace requant::detail {

REQUANT_LAZY std::uint32_t checksum_of(std::span<const tensor> tensors) noexcept {
  std::uint32_t checksum = 0;
  for (const tensor& held : tensors) {
    checksum = crc32_of(held.bytes(), checksum);
  }
  return checksum;
}

/// Runs the samples from `first` up to `end`, and calls `progress(done, total)` after each. Without a `limit`, it keeps
/// as many as models are judged on.
template <class Progress>
sample_record record_samples(watched_model& reference, data_source& data, std::size_t first, std::size_t end,
                             const wanted_statistics& wanted, std::optional<check_limit> limit,
                             const Progress& progress) {
  sample_record record{.has_extremes = wanted.recent};
  statistics_collector<> collector(wanted);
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
REQUANT_LAZY void draw_checks(sample_record& record, data_source& data, const graph& model) {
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
