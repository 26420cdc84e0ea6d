// Joining instructions that work by rows. Each block then goes through all the stages while it is in the cache, and the
// tensors between them are never whole.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>

#include <requant/core/fixed_point.hpp>
#include <requant/runtime/instruction.hpp>

namespace requant::detail {

/// `writer`, with its own earlier stages, computes input 0 of `last`.
REQUANT_LAZY void chain_before(instruction& last, instruction writer, std::size_t threads) {
  row_schedule& schedule = last.schedule;
  schedule.sheet_rows = std::gcd(schedule.sheet_rows, writer.schedule.sheet_rows);
  schedule.tasks = std::min(schedule.tasks + writer.schedule.tasks - 1, threads);
  last.input_ids[0] = no_value;
  writer.output_ids.clear();
  last.earlier = std::exchange(writer.earlier, {});
  last.earlier.push_back(std::move(writer));
}

/// A chain's scratch is that of its last stage, and then each earlier one's, with its block of rows for each thread.
REQUANT_LAZY void lay_out_chain(instruction& last, std::size_t threads) {
  constexpr std::size_t block_bytes = 32 << 10;
  constexpr std::size_t row_unit = 12;  // whole tiles of every set
  const auto row_bytes_of = [](const instruction& stage) { return stage.results[0].bytes() / stage.rows->rows; };
  std::size_t& block_rows = last.schedule.block_rows;
  for (const instruction& stage : last.earlier) {
    block_rows =
        std::min(block_rows, std::max<std::size_t>(block_bytes / row_bytes_of(stage) / row_unit, 1) * row_unit);
  }
  for (instruction& stage : last.earlier) {
    const std::size_t bytes = round_up(block_rows * row_bytes_of(stage), arena_alignment);
    stage.stage_scratch = last.scratch_bytes;
    stage.stage_rows = {last.scratch_bytes + stage.scratch_bytes, bytes, bytes};
    last.scratch_bytes += stage.scratch_bytes + bytes * threads;
  }
}

}  // namespace requant::detail
