// Planning one node: its shape rule, the choice of its form, and its step.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/work_meter.hpp>
#include <requant/runtime/folding_cost.hpp>
#include <requant/runtime/interpreter.hpp>
#include <requant/runtime/program.hpp>

namespace requant::detail {

/// Thrown when an operator asks for elements that only a run can tell.
struct value_needed {
  value_id id;
};

/// What a node asks of the planner beyond its step.
struct node_requests {
  bool is_view = false;
  bool accepts_epilogue = false;
  std::vector<std::pair<std::size_t, std::size_t>> placed_inputs;  ///< an input, and its offset in output 0
  std::vector<std::pair<std::size_t, std::size_t>> skipped_views;  ///< an input, and how many
  std::vector<std::size_t> released_inputs;
  std::size_t state_bytes = 0;
};

/// Gives `plan_context::views_before` for a value.
using offered_views = shared_function<std::vector<strided_view>(value_id)>;

/// Refuses an operand whose type or shape is not the one that its quantization describes.
REQUANT_LAZY void check_codes_fit(const std::string& name, const operand& subject) {
  if (!subject.quantized) return;
  within(text("value '", name, "'"), [&] {
    require(subject.quantized->storage() == subject.type, "its type is not the one that its codes need");
    check_fits(*subject.quantized, subject.extents);
  });
}

REQUANT_LAZY operand operand_of_constant(const value& stored) {
  operand known{stored.constant->type(), stored.constant->extents(), stored.quantized, stored.constant};
  check_codes_fit(stored.name, known);
  return known;
}

REQUANT_LAZY class node_planner final : public plan_context {
 public:
  /// `inputs` is empty where an input is left out. The node's state, if any, starts at `state_offset`.
  REQUANT_LAZY node_planner(std::shared_ptr<const graph> model, const node& subject,
                            std::vector<std::optional<operand>> inputs, const planning_settings& settings,
                            std::size_t state_offset = 0, offered_views find_views = nullptr)
      : model_(std::move(model)),
        node_(subject),
        settings_(settings),
        entry_(settings.operators->at(subject)),
        inputs_(std::move(inputs)),
        outputs_(subject.outputs.size()),
        inferred_types_(subject.outputs.size()),
        state_offset_(state_offset),
        find_views_(std::move(find_views)),
        planned_{.model = model_.get(), .source = &subject, .output_ids = subject.outputs} {}

  /// Applies the shape rule. Throws `value_needed` if the node has to wait for a run.
  REQUANT_LAZY void infer() {
    const work_meter meter;
    named([&] {
      for (const auto& setting : node_.attributes) {
        require(entry_.has_attribute(setting.first) || setting.first == same_bits_mark, "attribute '", setting.first,
                "' is not supported");
      }
      entry_.infer(node_.attributes, *this);
      for (std::size_t i = 0; i < outputs_.size(); ++i) {
        require(!has_output(i) || outputs_[i], "output ", i, " is not supported");
        planned_.results.push_back(outputs_[i].value_or(operand{.extents = {0}}));
      }
    });
  }

  /// Makes the step, if there is anything to compute. May also throw `value_needed`.
  REQUANT_LAZY void prepare() {
    const auto needs_no_step = [](const operand& result) { return result.constant || result.size() == 0; };
    if (std::ranges::all_of(planned_.results, needs_no_step)) return;
    named([&] {
      for (const operand& result : planned_.results) {
        require_memory(result.size(), size_of(result.type), "an output");
      }
      const operator_form& form = choose_form();
      check_quantized_outputs(form.output);
      stage_operands(form);
      if (form.input.type == dtype::wide) require_wide_operands();
      planned_.run = form.prepare(node_.attributes, *this);
    });
  }

  REQUANT_LAZY bool has_constant_inputs() const {
    return std::ranges::all_of(inputs_, [](const auto& given) { return !given || given->constant; });
  }

  REQUANT_LAZY bool has_constant_outputs() const {
    return std::ranges::all_of(outputs_, [](const auto& result) { return !result || result->constant; });
  }

  /// Runs the prepared step now, on constant inputs, and makes its results constants. One that would take too long is
  /// left to the run.
  REQUANT_LAZY void fold() {
    work_meter meter;
    if (planned_.run && !meter.may_fold(folding_cost(planned_, inputs_, *settings_.operators))) return;
    std::vector<std::shared_ptr<tensor>> contents;
    for (const std::optional<operand>& given : inputs_) {
      planned_.inputs.push_back(given ? locate_constant(*given->constant) : location{});
    }
    aligned_buffer scratch_memory(0);
    named([&] {
      for (const operand& result : planned_.results) {
        contents.push_back(result.constant ? std::make_shared<tensor>(*result.constant)
                                           : std::make_shared<tensor>(result.type, result.extents));
        planned_.outputs.push_back(locate_constant(*contents.back()));
      }
      scratch_memory = aligned_buffer(planned_.scratch_bytes);
    });
    if (requests_.is_view) std::ranges::copy(input(0).constant->bytes(), contents[0]->bytes().begin());
    planned_.locate_staged(0);
    planned_.execute({.arena = scratch_memory.bytes().data(), .scratch = scratch_memory.bytes().data()});
    for (std::size_t i = 0; i < contents.size(); ++i) {
      planned_.results[i].constant = contents[i];
    }
    planned_ = {.model = model_.get(), .source = &node_, .output_ids = node_.outputs, .results = planned_.results};
    requests_ = {};
  }

  instruction& planned() noexcept { return planned_; }
  const node_requests& requests() const noexcept { return requests_; }

  // The operator's side.

  std::size_t input_count() const noexcept override { return inputs_.size(); }
  std::size_t output_count() const noexcept override { return outputs_.size(); }
  bool has_input(std::size_t index) const noexcept override { return node_.has_input(index); }
  bool has_output(std::size_t index) const noexcept override { return node_.has_output(index); }
  isa instruction_set() const noexcept override {
    return node_.attributes.contains(same_bits_mark) ? isa::scalar : settings_.instruction_set;
  }
  isa plan_instruction_set() const noexcept override { return settings_.instruction_set; }
  arithmetic_kind arithmetic() const noexcept override { return model_->arithmetic; }
  std::size_t threads() const noexcept override { return settings_.threads; }

  const operand& input(std::size_t index) const override {
    require(has_input(index), "input ", index, " is missing");
    return *inputs_[index];
  }

  const operand& output(std::size_t index) const override {
    require(has_output(index) && outputs_[index], "output ", index, " is missing");
    return *outputs_[index];
  }

  const tensor& constant(std::size_t index) override {
    if (!input(index).constant && input(index).size() == 0) {
      inputs_[index]->constant = share(tensor(input(index).type, input(index).extents));
    }
    if (!input(index).constant) {
      throw_or_abort(value_needed{node_.inputs[index]}, "shapes that depend on data need exceptions");
    }
    return *input(index).constant;
  }

  void set_output(std::size_t index, dtype type, shape extents) override {
    if (!has_output(index)) return;
    element_count(extents);
    const std::optional<quantization>& quantized = model_->values[node_.outputs[index]].quantized;
    if (quantized) check_fits(*quantized, extents);
    const bool is_too_wide = quantized && size_of(quantized->storage()) > 2 && quantized->storage() != type;
    require(!is_too_wide, "output ", index, " has codes of more than 16 bits");
    inferred_types_[index] = type;
    outputs_[index] = operand{quantized ? quantized->storage() : type, std::move(extents), quantized, nullptr};
  }

  void set_constant(std::size_t index, tensor contents) override {
    if (!has_output(index)) return;
    set_output(index, contents.type(), contents.extents());
    require(output(index).type == contents.type(), "output ", index, " is not of the type that its codes need");
    outputs_[index]->constant = share(std::move(contents));
  }

  std::shared_ptr<const planned_body> plan_body(std::size_t index, std::vector<operand> inputs) override {
    std::shared_ptr<const program>& body = bodies_[index];
    if (!body) body = plan_whole_body(index, std::move(inputs));
    return body->deferred ? nullptr : body;
  }

  std::vector<tensor> run_body(std::size_t index, std::span<const tensor> inputs) override {
    work_meter().count_trip();
    std::vector<operand> operands;
    for (const tensor& given : inputs) {
      operands.push_back({given.type(), given.extents()});
    }
    return interpreter(plan_whole_body(index, std::move(operands))).run(inputs, nullptr, settings_.body_watcher);
  }

  void read_as(std::size_t index, dtype type) override {
    if (has_input(index) && input(index).type != type) stage_input({.index = index, .seen = type});
  }

  step view() override {
    require(input(0).bytes() == output(0).bytes(), "the output does not have the input's size");
    if (input(0).constant && !has_constant_inputs()) {  // it is not in the arena, and the node is not folded
      return [](const frame& run) { std::ranges::copy(run.input(0), run.output(0).begin()); };
    }
    requests_.is_view = true;
    return nullptr;
  }

  step elementwise(block_step compute) override {
    constexpr double element_cost = 16;
    const std::size_t count = output(0).size();
    const std::size_t block =
        round_up(ceil_div(count, threads_for(element_cost * static_cast<double>(count))), arena_alignment);
    planned_.compute = compute;
    return [compute = std::move(compute), count, block](const frame& run) {
      run.parallel_for(ceil_div(count, block), [&](std::size_t task, std::size_t) {
        compute(run, task * block, std::min(block, count - task * block));
      });
    };
  }

  step by_rows(row_work work) override {
    const std::size_t tasks = threads_for(work.row_cost * static_cast<double>(work.rows));
    planned_.schedule = {work.sheet_rows, work.sheet_rows, tasks};
    planned_.rows = std::move(work);
    accept_epilogue();
    return [](const frame&) {};  // the instruction goes through the rows itself
  }

  void offer_view(const strided_view& source) override { planned_.view = source; }

  std::vector<strided_view> views_before(std::size_t index) const override {
    if (!find_views_ || planned_.is_staged()) return {};
    return find_views_(node_.inputs[index]);
  }

  void skip_views(std::size_t index, std::size_t count) override { requests_.skipped_views.emplace_back(index, count); }
  void release_input(std::size_t index) override { requests_.released_inputs.push_back(index); }
  void accept_epilogue() override { requests_.accepts_epilogue = true; }
  void place_input(std::size_t index, std::size_t offset) override {
    requests_.placed_inputs.emplace_back(index, offset);
  }
  void name_kernel(std::string_view name) override { planned_.kernel = name; }

 private:
  template <class Action>
  void named(const Action& action) const {
    catching<error>(action, [&](const error& cause) { fail(describe(node_), ": ", cause.what()); });
  }

  REQUANT_LAZY const operator_form& choose_form() const {
    const operand& result = **std::ranges::find_if(outputs_, [](const auto& given) { return given.has_value(); });
    const operand& keyed = has_input(entry_.keyed_input) ? input(entry_.keyed_input) : result;
    const operator_form* form = entry_.find_form(keyed, result);
    const auto type_name = [](const operand& side) { return text(side.quantized ? "quantized " : "", side.type); };
    if (form == nullptr) fail("there is no form from ", type_name(keyed), " to ", type_name(result));
    return *form;
  }

  /// A form is chosen by its first output. This refuses codes on any output into which it would write something else.
  REQUANT_LAZY void check_quantized_outputs(const type_pattern& written) const {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (!outputs_[i] || !outputs_[i]->quantized) continue;
      const dtype inferred = inferred_types_[i];
      const bool has_its_size = size_of(outputs_[i]->type) == size_of(inferred);
      const bool may_differ = written.matches != type_pattern::kind::any && inferred != dtype::int64;
      require(written.matches != type_pattern::kind::plain && (has_its_size || may_differ), "output ", i, " is ",
              inferred, " and cannot hold codes of ", outputs_[i]->type);
    }
  }

  /// A wide form reads no other real numbers.
  REQUANT_LAZY void require_wide_operands() const {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      require(!inputs_[i] || (!inputs_[i]->quantized && !is_floating(inputs_[i]->type)), "input ", i, " is not wide");
    }
  }

  /// How a form whose signature has `wanted` needs to see `subject`, if not as it is stored.
  REQUANT_LAZY static std::optional<staging> staging_for(const type_pattern& wanted, const operand& subject,
                                                         bool widens_booleans) {
    if (wanted.matches == type_pattern::kind::centered && subject.quantized) {
      require(size_of(subject.type) <= 4, "expected codes of up to 32 bits but found ", subject.type);
      return staging{.seen = dtype::int32,
                     .is_centered = true,
                     .zero_point = subject.map().zero_point,
                     .codes = subject.quantized->codes};
    }
    const bool stays = wanted.matches != type_pattern::kind::plain || subject.quantized ||
                       subject.type == wanted.type || (subject.type == dtype::boolean && !widens_booleans);
    if (stays || wanted.type != widest_of_kind(subject.type)) return std::nullopt;
    return staging{.seen = wanted.type};
  }

  REQUANT_LAZY void stage_operands(const operator_form& form) {
    const bool is_boolean = has_input(entry_.keyed_input) && input(entry_.keyed_input).type == dtype::boolean;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (auto staged = inputs_[i] ? staging_for(form.input, *inputs_[i], is_boolean) : std::nullopt) {
        staged->index = i;
        stage_input(*staged);
      }
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (auto staged = outputs_[i] ? staging_for(form.output, *outputs_[i], true) : std::nullopt) {
        staged->index = i;
        planned_.staged_outputs.push_back(stage(*staged, *outputs_[i]));
      }
    }
  }

  REQUANT_LAZY staging stage(staging staged, operand& subject) {
    staged.stored = std::exchange(subject.type, staged.seen);
    staged.count = subject.size();
    if (!subject.constant) staged.scratch_offset = reserve_scratch_bytes(subject.bytes());
    return staged;
  }

  /// A constant is converted now; anything else before each run of the step.
  REQUANT_LAZY void stage_input(const staging& wanted) {
    operand& subject = *inputs_[wanted.index];
    const auto earlier = std::ranges::find(planned_.staged_inputs, wanted.index, &staging::index);
    if (earlier != planned_.staged_inputs.end()) {
      subject.type = earlier->stored;
      planned_.staged_inputs.erase(earlier);
    }
    const staging staged = stage(wanted, subject);
    if (!subject.constant) {
      planned_.staged_inputs.push_back(staged);
      return;
    }
    tensor contents(staged.seen, subject.extents);
    staged.load(subject.constant->bytes().data(), contents.bytes());
    subject.constant = share(std::move(contents));
  }

  REQUANT_LAZY std::shared_ptr<const program> plan_whole_body(std::size_t index, std::vector<operand> inputs) const {
    require(index < node_.bodies.size(), "body ", index, " is missing");
    const graph& body = node_.bodies[index];
    require(inputs.size() == body.inputs.size(), "a body takes ", body.inputs.size(), " inputs, not ", inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const value& declared = body.values[body.inputs[i]];
      inputs[i].quantized = declared.quantized;
      check_codes_fit(declared.name, inputs[i]);
    }
    auto planned = settings_.plan(region::whole({model_, &body}), std::move(inputs), settings_);
    require(planned->state_bytes == 0, "a body cannot hold an operator with state");
    return planned;
  }

  std::size_t reserve_scratch_bytes(std::size_t bytes) override {
    require_memory(std::uint64_t{planned_.scratch_bytes} + bytes, 1, "its working memory");
    return std::exchange(planned_.scratch_bytes, planned_.scratch_bytes + round_up(bytes, arena_alignment));
  }

  std::size_t reserve_state_bytes(std::size_t bytes) override {
    const std::size_t offset = state_offset_ + requests_.state_bytes;
    require_memory(std::uint64_t{offset} + bytes, 1, "the model's state");
    requests_.state_bytes += round_up(bytes, arena_alignment);
    return offset;
  }

  /// A constant that was folded for this plan may be different in the next, so nothing made from one is kept.
  std::shared_ptr<const void> memoize_erased(std::string_view key,
                                             function_ref<std::shared_ptr<const void>()> make) override {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i] && inputs_[i]->constant && !model_->values[node_.inputs[i]].constant) return make();
    }
    return settings_.memo ? settings_.memo->get(node_, key, make) : make();
  }

  std::shared_ptr<const graph> model_;
  const node& node_;
  const planning_settings& settings_;
  const operator_entry& entry_;
  std::vector<std::optional<operand>> inputs_;
  std::vector<std::optional<operand>> outputs_;
  std::vector<dtype> inferred_types_;  // of the outputs, before their codes have a say
  std::size_t state_offset_;
  offered_views find_views_;
  std::map<std::size_t, std::shared_ptr<const program>> bodies_;
  instruction planned_;
  node_requests requests_;
};

}  // namespace requant::detail
