// One planned node, and how it is executed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <requant/graph/frame.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/plan_context.hpp>
#include <requant/runtime/staging.hpp>

namespace requant::detail {

struct instruction;

/// Watches a run: calibration, profiles and dumps are observers.
class observer {
 public:
  virtual ~observer() = default;

  /// Called after each instruction, those of bodies included. `operands` shows them as they are stored. In a plan that
  /// keeps its values, an observer may change any output that is not constant.
  virtual void finished(const instruction& done, const frame& operands) = 0;
};

/// How an instruction goes through its rows, and through those of the instructions that are chained before it.
struct row_schedule {
  std::size_t sheet_rows = 0;  ///< no block crosses a multiple of this
  std::size_t block_rows = 0;
  std::size_t tasks = 1;
};

struct instruction {
  const graph* model = nullptr;
  const node* source = nullptr;  ///< null for the instruction that only shows the graph's inputs to an observer
  std::string kernel{};
  std::vector<value_id> output_ids;
  std::vector<operand> results{};

  step run{};                            ///< null if there is nothing to compute
  block_step compute{};                  ///< set for an elementwise node
  std::vector<instruction> epilogues{};  ///< elementwise nodes that work in place on each finished block of output 0

  std::optional<strided_view> view{};  ///< set if it only copies this view of input 0

  std::optional<row_work> rows{};  ///< set if it computes by rows
  row_schedule schedule{};
  std::vector<instruction> earlier{};  ///< the stages of a chain that ends here, in order
  std::size_t stage_scratch = 0;       ///< of an earlier stage: where its own starts in that of the chain
  scratch<std::byte> stage_rows{};     ///< and where it leaves a block

  std::vector<value_id>
      input_ids{};  ///< what it reads in the arena: the node's inputs, but for skipped views and chains
  std::vector<location> inputs{};
  std::vector<location> outputs{};
  std::vector<staging> staged_inputs{};
  std::vector<staging> staged_outputs{};
  std::vector<location> seen_inputs{};  ///< where the step finds its operands: in scratch, for the staged ones
  std::vector<location> seen_outputs{};
  std::size_t scratch_bytes = 0;

  bool is_staged() const noexcept { return !staged_inputs.empty() || !staged_outputs.empty(); }

  /// Completes the locations once it is known how far into the arena the scratch starts.
  REQUANT_LAZY void locate_staged(std::size_t scratch_start) {
    seen_inputs = inputs;
    seen_outputs = outputs;
    for (const staging& staged : staged_inputs) {
      seen_inputs[staged.index] = {nullptr, scratch_start + staged.scratch_offset, staged.count * size_of(staged.seen)};
    }
    for (const staging& staged : staged_outputs) {
      seen_outputs[staged.index] = {nullptr, scratch_start + staged.scratch_offset,
                                    staged.count * size_of(staged.seen)};
    }
  }

  REQUANT_LAZY void execute(const run_environment& environment) const {
    if (run) {
      catching<error>([&] { run_step(environment); },
                      [&](const error& cause) { fail(describe(*source), ": ", cause.what()); });
    }
    if (environment.watcher != nullptr) environment.watcher->finished(*this, frame(environment, inputs, outputs));
  }

 private:
  std::size_t row_bytes() const noexcept { return seen_outputs[0].bytes / rows->rows; }

  REQUANT_LAZY void run_rows(const frame& own, std::size_t task, std::size_t worker) const {
    const std::size_t start = rows->rows * task / schedule.tasks;
    const std::size_t end = rows->rows * (task + 1) / schedule.tasks;
    const std::size_t row_length = row_bytes() / size_of(results[0].type);
    for (std::size_t first = start; first < end;) {
      const std::size_t count =
          std::min({schedule.block_rows, schedule.sheet_rows - first % schedule.sheet_rows, end - first});
      row_block block{nullptr, nullptr, first, count, worker, first != start};
      for (const instruction& stage : earlier) {
        run_environment beside = own.environment();
        beside.scratch += stage.stage_scratch;
        block.y = own.get(stage.stage_rows, worker).data();
        stage.rows->compute(frame(beside, stage.inputs, stage.outputs), block);
        block.x = block.y;
      }
      block.y = own.output(0).data() + first * row_bytes();
      rows->compute(own, block);
      own.finish_block(first * row_length, count * row_length);
      first += count;
    }
  }

  REQUANT_LAZY void run_step(const run_environment& environment) const {
    for (const staging& staged : staged_inputs) {
      staged.load(inputs[staged.index].in(environment.arena).data(), staged.in(environment.scratch));
    }
    const auto run_epilogues = [&](std::size_t first, std::size_t count) {
      for (const instruction& fused : epilogues) {
        fused.compute(frame(environment, fused.inputs, fused.outputs), first, count);
      }
    };
    const block_function epilogue = run_epilogues;
    const frame own(environment, seen_inputs, seen_outputs, epilogues.empty() ? nullptr : &epilogue);
    if (rows) {
      own.parallel_for(schedule.tasks, [&](std::size_t task, std::size_t worker) { run_rows(own, task, worker); });
    } else {
      run(own);
    }
    for (const staging& staged : staged_outputs) {
      staged.store(staged.in(environment.scratch), outputs[staged.index].in(environment.arena).data());
    }
  }
};

}  // namespace requant::detail
