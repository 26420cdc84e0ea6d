// Gathering and merging a value's statistics.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include <requant/quantize/calibrate/statistics.hpp>

namespace requant::detail {

REQUANT_API float_summary summarise(std::span<const float> numbers) noexcept {
  return kernels_for<statistics_kernels>(isa::best).summarise(numbers);
}

REQUANT_API void leaders::add(float number) {
  numbers_.insert(std::ranges::upper_bound(numbers_, number, std::greater{}), number);
  if (numbers_.size() > capacity) numbers_.pop_back();
}

REQUANT_API void leaders::merge(const leaders& other) {
  for (const float number : other.numbers_) {
    add(number);
  }
}

REQUANT_API void value_statistics::add(const float_summary& extent) {
  highs.add(extent.max);
  negated_lows.add(-extent.min);
}

REQUANT_API void value_statistics::add_recent(const sample_extremes& latest) {
  if (recent.empty() || recent.back().sample != latest.sample) recent.push_back({latest.sample, {}});
  recent.back().extent.merge(latest.extent);
  if (recent.size() > most_recent) recent.pop_front();
}

REQUANT_API void value_statistics::add_to_channels(std::span<const float> rows) noexcept {
  for (; !channels.empty() && rows.size() >= channels.size(); rows = rows.subspan(channels.size())) {
    for (std::size_t c = 0; c < channels.size(); ++c) {
      channels[c].add(rows[c]);
    }
  }
}

REQUANT_API void value_statistics::append(value_statistics later, std::uint64_t earlier_samples) {
  is_real = later.is_real;
  samples += later.samples;
  elements += later.elements;
  highs.merge(later.highs);
  negated_lows.merge(later.negated_lows);
  spread.merge(std::move(later.spread));
  for (const sample_extremes& next : later.recent) {
    add_recent({earlier_samples + next.sample, next.extent});
  }
  channels.resize(std::max(channels.size(), later.channels.size()));
  for (std::size_t c = 0; c < later.channels.size(); ++c) {
    channels[c].merge(later.channels[c]);
  }
}

}  // namespace requant::detail
