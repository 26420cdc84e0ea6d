// The file that holds what calibration saw of one shard. docs/formats.md specifies it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/graph/structure.hpp>
#include <requant/quantize/calibrate/recording.hpp>
#include <requant/quantize/calibrate/shard_origin.hpp>
#include <requant/runtime/byte_stream.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_tensor.hpp>

namespace requant::detail {

inline constexpr file_format statistics_format{"a file of calibration statistics", "\x89RQS\r\n\x1A\n", 2};
inline constexpr std::size_t most_shards = std::size_t{1} << 20;
inline constexpr std::uint64_t most_recorded_samples = std::uint64_t{1} << 40;

/// Of a model's names, operators, attributes and constants.
REQUANT_LAZY std::uint32_t checksum_of(const graph& model) {
  std::uint32_t checksum = 0;
  byte_writer structure;
  for_each_graph(model, [&](const graph& part) {
    for (const value& held : part.values) {
      structure.put(held.name);
      if (held.constant) checksum = crc32_of(held.constant->bytes(), checksum);
    }
    for (const node& current : part.nodes) {
      structure.put(current.op);
      put_ids(structure, current.inputs);
      for (const auto& [name, setting] : current.attributes) {
        structure.put(name);
        put_attribute(structure, setting);
      }
    }
  });
  return crc32_of(structure.bytes, checksum);
}

REQUANT_LAZY void put_origin(byte_writer& out, const shard_origin& origin) {
  out.put_fixed(origin.model_checksum);
  out.put_fixed(origin.data_checksum);
  out.put_unsigned(origin.data_size);
  out.put_unsigned(origin.count);
  out.put_unsigned(origin.index);
  out.put(origin.facts.example);
  out.put(origin.facts.masks);
  out.put(origin.facts.infinite_masks);
}

REQUANT_LAZY shard_origin take_origin(byte_reader& in, std::uint32_t version) {
  shard_origin origin;
  origin.model_checksum = in.take_fixed<std::uint32_t>();
  origin.data_checksum = in.take_fixed<std::uint32_t>();
  origin.data_size = in.take_below(most_recorded_samples, "the number of samples");
  origin.count = in.take_below(most_shards + 1, "the number of shards");
  origin.index = in.take_below(origin.count, "the number of the shard");
  in.take(origin.facts.example);
  for (const shape& extents : origin.facts.example) {
    element_count(extents);
  }
  in.take(origin.facts.masks);
  if (version >= 2) in.take(origin.facts.infinite_masks);
  return origin;
}

REQUANT_LAZY void put_extent(byte_writer& out, const float_summary& extent) {
  out.put(extent.min);
  out.put(extent.max);
}

REQUANT_LAZY float_summary take_extent(byte_reader& in) {
  const float_summary extent{in.take<float>(), in.take<float>()};
  require(extent.is_empty() || (std::isfinite(extent.min) && std::isfinite(extent.max)), "an extreme is not finite");
  return extent;
}

REQUANT_LAZY leaders take_leaders(byte_reader& in) {
  leaders greatest;
  for (const float number : in.take<std::vector<float>>()) {
    require(std::isfinite(number), "an extreme is not finite");
    greatest.add(number);
  }
  return greatest;
}

REQUANT_LAZY void put_histogram(byte_writer& out, const log_histogram& spread) {
  out.put_unsigned(spread.counts.empty() ? 0 : 1);
  if (spread.counts.empty()) return;
  out.put_unsigned(spread.top);
  for (const std::uint64_t count : spread.counts) {
    out.put_unsigned(count);
  }
}

REQUANT_LAZY log_histogram take_histogram(byte_reader& in) {
  log_histogram spread;
  if (!in.take_flag()) return spread;
  spread.top = static_cast<std::uint32_t>(in.take_below(log_histogram::highest_key + 1, "the top of a histogram"));
  while (spread.counts.size() < 2 * std::size_t{log_histogram::depth}) {
    spread.counts.push_back(in.take_unsigned());
  }
  return spread;
}

REQUANT_LAZY void put_statistics(byte_writer& out, const value_statistics& seen) {
  out.put_unsigned(seen.is_real ? 1 : 0);
  out.put_unsigned(seen.samples);
  out.put_unsigned(seen.elements);
  for (const leaders* greatest : {&seen.highs, &seen.negated_lows}) {
    out.put(std::vector(greatest->numbers().begin(), greatest->numbers().end()));
  }
  put_histogram(out, seen.spread);
  out.put_unsigned(seen.recent.size());
  for (const sample_extremes& next : seen.recent) {
    out.put_unsigned(next.sample);
    put_extent(out, next.extent);
  }
  out.put_unsigned(seen.channels.size());
  for (const float_summary& channel : seen.channels) {
    put_extent(out, channel);
  }
}

REQUANT_LAZY value_statistics take_statistics(byte_reader& in) {
  value_statistics seen{.is_real = in.take_flag(),
                        .samples = in.take_unsigned(),
                        .elements = in.take_unsigned(),
                        .highs = take_leaders(in),
                        .negated_lows = take_leaders(in),
                        .spread = take_histogram(in)};
  require(seen.samples > 0 && seen.extrema().min <= seen.extrema().max, "its counts or extremes make no sense");
  for (std::size_t left = in.take_count(); left > 0; --left) {
    seen.add_recent({in.take_unsigned(), take_extent(in)});
  }
  for (std::size_t left = in.take_count(); left > 0; --left) {
    seen.channels.push_back(take_extent(in));
  }
  return seen;
}

REQUANT_LAZY void put_record(byte_writer& out, const sample_record& record) {
  out.put_unsigned(record.is_stream ? 1 : 0);
  out.put_unsigned(record.has_extremes ? 1 : 0);
  out.put_unsigned(record.is_carried ? 1 : 0);
  out.put_unsigned(std::min<std::uint64_t>(record.limit.samples, most_recorded_samples - 1));
  out.put_unsigned(record.pool.size());
  for (const kept_sample& kept : record.pool) {
    out.put_unsigned(kept.inputs.size());
    std::ranges::for_each(kept.inputs, [&](const tensor& held) { put_tensor(out, held); });
  }
  out.put_unsigned(record.values.size());
  for (const auto& [name, seen] : record.values) {
    out.put(name);
    put_statistics(out, seen);
  }
}

REQUANT_LAZY std::vector<tensor> take_tensors(byte_reader& in) {
  std::vector<tensor> tensors;
  for (std::size_t left = in.take_count(); left > 0; --left) {
    tensors.push_back(take_tensor(in));
  }
  return tensors;
}

REQUANT_LAZY sample_record take_record(byte_reader& in, const shard_origin& origin, std::uint32_t version) {
  sample_record record{.samples = origin.end() - origin.first(), .is_stream = in.take_flag()};
  record.limit.samples = record.is_stream ? 256 : 16;
  if (version >= 2) {
    record.has_extremes = in.take_flag();
    record.is_carried = in.take_flag();
    record.limit.samples = in.take_below(most_recorded_samples, "the number of samples to keep");
  }
  for (std::size_t left = in.take_count(); left > 0; --left) {
    kept_sample kept{take_tensors(in)};
    if (version < 2) take_tensors(in);  // the float model's outputs
    kept.checksum = checksum_of(kept.inputs);
    record.offer(std::move(kept));
  }
  for (std::size_t values = in.take_count(); values > 0; --values) {
    const auto name = in.take<std::string>();
    record.values[name] = within(text("value '", name, "'"), [&] { return take_statistics(in); });
  }
  return record;
}

}  // namespace requant::detail
