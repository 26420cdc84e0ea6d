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
#include <requant/quantize/calibrate/states.hpp>

namespace requant::detail {

REQUANT_LAZY std::uint32_t checksum_of(std::span<const tensor> tensors) noexcept {
  std::uint32_t checksum = 0;
  for (const tensor& held : tensors) {
    checksum = crc32_of(held.bytes(), checksum);
  }
  return checksum;
}

/// Whether the second sample holds an output of the first.
REQUANT_LAZY bool has_carried_state(watched_model& reference, data_source& data) {
  if (data.size() < 2 || reference.model().inputs.size() < 2) return false;
  statistics_collector<> unread;
  const std::vector<tensor> outputs = reference.run(checked_sample(data, 0, reference.model()), unread);
  reference.reset();
  return !carried_between(outputs, checked_sample(data, 1, reference.model())).empty();
}

/// Runs the samples from `first` up to `end`, and calls `progress(done, total)` after each. Without a `limit`, it keeps
/// as many as `quantize` uses.
template <class Progress>
sample_record record_samples(watched_model& reference, data_source& data, std::size_t first, std::size_t end,
                             const wanted_statistics& wanted, std::optional<pool_limit> limit,
                             const Progress& progress) {
  sample_record record{.is_carried = has_carried_state(reference, data), .has_extremes = wanted.recent};
  record.limit = limit.value_or(pool_limit{});
  statistics_collector<> collector(wanted);
  for (std::size_t index = first; index < end; ++index) {
    kept_sample ran{checked_sample(data, index, reference.model())};
    if (index == first) record.is_stream = reference.has_state(ran.inputs);
    require(!record.is_stream || end - first == data.size(),
            "a streaming model remembers earlier samples, so they cannot be split into shards");
    if (!limit) record.limit = pool_limit::usual(record.is_ordered());
    collector.sample = record.samples++;
    reference.run(ran.inputs, collector);
    ran.checksum = checksum_of(ran.inputs);
    record.offer(std::move(ran));
    progress(index + 1 - first, end - first);
  }
  record.values = std::move(collector.statistics);
  reference.reset();
  return record;
}

/// Replaces the pool of `record` with the samples that a run over `data` would have kept.
REQUANT_LAZY void draw_pool(sample_record& record, data_source& data, watched_model& reference) {
  record.is_carried = has_carried_state(reference, data);
  record.limit = pool_limit::usual(record.is_ordered());
  record.pool.clear();
  const std::size_t count = record.is_ordered() ? std::min(data.size(), record.limit.samples) : data.size();
  for (std::size_t index = 0; index < count; ++index) {
    kept_sample drawn{checked_sample(data, index, reference.model())};
    drawn.checksum = checksum_of(drawn.inputs);
    record.offer(std::move(drawn));
  }
}

}  // namespace requant::detail
