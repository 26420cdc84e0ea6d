// The result of planning: instructions over one arena.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/runtime/instruction.hpp>
#include <requant/runtime/recursive_mutex.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// Some or all of a graph's nodes, in order, and the values that enter and leave them.
struct region {
  std::shared_ptr<const graph> model{};
  std::vector<const node*> nodes{};
  std::vector<value_id> inputs{};
  std::vector<value_id> outputs;
  std::vector<value_id> bound_inputs{};  ///< those that lie outside the arena: see `location::bind`

  REQUANT_LAZY static region whole(std::shared_ptr<const graph> model) {
    region all{.inputs = model->inputs, .outputs = model->outputs};
    for (const node& current : model->nodes) {
      all.nodes.push_back(&current);
    }
    all.model = std::move(model);
    return all;
  }
};

/// What the plans of one graph share: packed weights, mostly.
class memo_table {
 public:
  REQUANT_LAZY std::shared_ptr<const void> get(const node& owner, std::string_view key,
                                               function_ref<std::shared_ptr<const void>()> make) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const void>& entry = entries_[{&owner, std::string(key)}];
    if (!entry) entry = make();
    return entry;
  }

 private:
  recursive_mutex mutex_;
  std::map<std::pair<const node*, std::string>, std::shared_ptr<const void>> entries_;
};

struct program;

struct planning_settings {
  const registry* operators = nullptr;
  isa instruction_set = isa::best;
  std::size_t threads = 1;
  bool keeps_values = false;         ///< fuses nothing, so that an observer sees every value
  observer* body_watcher = nullptr;  ///< sees the bodies that operators run while they are planned
  std::shared_ptr<memo_table> memo{};
  shared_allowance allowed = allowance_for();

  /// The planner. Bodies and remainders reach it through here, because it also calls them.
  std::shared_ptr<const program> (*plan)(const region&, std::vector<operand>, const planning_settings&) = nullptr;
};

/// The nodes whose shapes depend on data. They are planned while running, with the `needed` inputs as constants.
struct remainder {
  region rest;
  std::vector<bool> needed{};
};

struct program final : planned_body {
  std::shared_ptr<const graph> model;
  planning_settings settings;
  std::vector<instruction> instructions;
  std::vector<shared_tensor> constants;  ///< keeps alive what the instructions point to

  std::vector<operand> input_operands;
  std::vector<operand> output_operands;
  std::vector<location> input_locations;
  std::vector<location> output_locations;

  std::size_t tensor_bytes = 0;       ///< the arena, up to where the scratch starts
  std::size_t live_tensor_bytes = 0;  ///< the most that is live at once: the least that `tensor_bytes` could be
  std::size_t scratch_bytes = 0;
  std::size_t state_bytes = 0;

  std::optional<remainder> deferred;  ///< if set, this program's outputs are that region's inputs

  REQUANT_LAZY void execute(std::byte* arena, std::byte* state, executor* threads, observer* watcher) const {
    const run_environment environment{arena, arena + tensor_bytes, state, threads, watcher};
    for (const instruction& current : instructions) {
      current.execute(environment);
    }
  }

  std::span<const operand> outputs() const noexcept override { return output_operands; }
  std::size_t memory_bytes() const noexcept override { return tensor_bytes + scratch_bytes + state_bytes; }

  std::span<std::byte> input(std::span<std::byte> memory, std::size_t index) const noexcept override {
    return input_operands[index].constant ? std::span<std::byte>{} : input_locations[index].in(memory.data());
  }

  std::span<const std::byte> output(std::span<std::byte> memory, std::size_t index) const noexcept override {
    return output_locations[index].in(memory.data());
  }

  void run(std::span<std::byte> memory, const frame& caller) const override {
    execute(memory.data(), nullptr, caller.environment().threads, caller.environment().watcher);
  }
};

/// The location of a constant. Steps see their inputs as const, so nothing writes through it.
REQUANT_LAZY location locate_constant(const tensor& contents) noexcept {
  return {const_cast<std::byte*>(contents.bytes().data()), 0, contents.bytes().size()};
}

}  // namespace requant::detail
