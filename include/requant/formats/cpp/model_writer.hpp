// A whole model as C++: its layers, where each tensor lies, and the function that calls them in order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/cpp/layer_calls.hpp>
#include <requant/formats/cpp/rules.hpp>
#include <requant/runtime/missing_operators.hpp>
#include <requant/runtime/node_planner.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/planner.hpp>
#include <requant/runtime/program.hpp>

namespace requant::detail::cpp {

class model_writer {
 public:
  /// The interpreter's planner checks the model, folds its constants and settles its shapes.
  REQUANT_LAZY model_writer(const graph& source, const registry& operators, cpu_family cpu)
      : cpu_(cpu),
        model_(share_checked(source)),
        settings_(settings_for({.instruction_set = isa::scalar}, operators)),
        slots_(source.values.size()) {
    const auto is_quantized = [](const value& stored) { return stored.quantized || stored.type == dtype::wide; };
    const auto is_float = [&](value_id id) { return is_floating(source.values[id].type); };
    require(std::ranges::any_of(source.values, is_quantized) || std::ranges::none_of(source.inputs, is_float),
            "only a quantized model can be written as C++");
    settings_.keeps_values = true;
    const std::shared_ptr<const program> planned = plan_graph(model_, declared_shapes(source), settings_);
    if (planned->deferred) fail(describe(*planned->deferred->rest.nodes.front()), ": a shape depends on data");
    check_operators(*planned);
    for (const instruction& current : planned->instructions) {
      add_instruction(current);
    }
    bind_ports();
    locate_spans();
  }

  REQUANT_LAZY std::string source_code(std::string_view name) {
    std::string code = text("// A quantized model, written by requant " REQUANT_VERSION ". Do not edit.\n", preamble,
                            "namespace ", name, "::inline REQUANT_TARGET {\n\n", ports("input", model_->inputs),
                            ports("output", model_->outputs), helpers, copy_helper, row_helpers);
    const layer_calls calls(layers_, cpu_);
    std::vector<std::string> scratch_sizes{"std::size_t{1}"};
    for (const written_layer& written : layers_) {
      code += written.code;
      if (written.has_scratch) scratch_sizes.push_back(written.name + "::scratch_bytes");
    }
    code +=
        text(constant_outputs_, "inline constexpr std::size_t tensor_bytes = ", calls.tensor_bytes(),
             ";\ninline constexpr std::size_t scratch_bytes = std::max(", list_of(scratch_sizes), ");\n", arena_type);
    return code + run_function(calls) + text("\n}  // namespace ", name, "::inline REQUANT_TARGET\n");
  }

 private:
  static constexpr std::string_view preamble = R"(#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

)"
                                               "#include <requant/requant_kernels.hpp>\n\n";

  static constexpr std::string_view helpers = R"(namespace detail {

namespace rq = ::requant;

template <class T, class Byte>
std::span<T> at(Byte* first, std::size_t count) noexcept {
  return {reinterpret_cast<T*>(first), count};
}

)";

  static constexpr std::string_view arena_type = R"(
}  // namespace detail

/// All the memory of a run but its stack. Each thread, and each stream of a streaming model, needs its own.
struct arena {
  alignas(16) std::array<std::byte, detail::tensor_bytes + detail::scratch_bytes> bytes{};
  bool has_history = false;
};

inline arena static_arena;

/// Forgets what streaming layers remember.
inline void reset(arena& memory = static_arena) noexcept { memory.has_history = false; }

)";

  /// What is known of a value. A view has the `owner` of the value that it views.
  struct slot {
    std::optional<operand> known;
    value_id owner = no_value;
    std::string port{};  ///< of an owner: the bytes of the caller's span, if it lies there
  };

  REQUANT_LAZY void check_operators(const program& planned) const {
    missing_operators missing;
    for (const instruction& current : planned.instructions) {
      if (!current.run || rule_for(*current.source, *settings_.operators) != nullptr) continue;
      missing.add(current.source->op, current.source->name);
    }
    within("as C++ source", [&] { missing.report(); });
  }

  REQUANT_LAZY const operand& operand_of(value_id id) {
    if (!slots_[id].known) slots_[id].known = operand_of_constant(model_->values[id]);
    return *slots_[id].known;
  }

  REQUANT_LAZY void add_instruction(const instruction& current) {
    for (std::size_t i = 0; i < current.output_ids.size(); ++i) {
      const value_id id = current.output_ids[i];
      if (id == no_value) continue;
      const operand& result = current.results[i];
      const bool is_view = current.source != nullptr && !current.run && !result.constant && result.size() > 0;
      slots_[id] = {.known = result, .owner = is_view ? slots_[current.source->inputs[0]].owner : id};
    }
    if (current.run) within(describe(*current.source), [&] { add_layer(*current.source); });
  }

  REQUANT_LAZY void add_layer(const node& subject) {
    std::vector<std::optional<operand>> inputs;
    for (const value_id id : subject.inputs) {
      inputs.push_back(id == no_value ? std::nullopt : std::optional(operand_of(id)));
    }
    node_planner<> context(model_, subject, std::move(inputs), settings_);
    context.infer();
    layer_writer writer(*model_, subject, context, *settings_.operators, cpu_);
    rule_for(subject, *settings_.operators)(writer);
    const std::string name = text("layer_", layers_.size());
    layers_.push_back(
        {name, writer.in_namespace(name), writer.spans(), writer.has_scratch(), writer.may_fail(), writer.freedom});
  }

  /// Inputs are read, and outputs computed, in the caller's spans. An output that lies elsewhere is copied at the end.
  REQUANT_LAZY void bind_ports() {
    for (std::size_t i = 0; i < model_->inputs.size(); ++i) {
      slots_[model_->inputs[i]].port = text("std::as_bytes(x", i, ").data()");
    }
    for (std::size_t i = 0; i < model_->outputs.size(); ++i) {
      const operand& result = operand_of(model_->outputs[i]);
      std::string elsewhere;
      if (result.constant) {
        elsewhere = text("constant_", i);
        constant_outputs_ += text("inline constexpr ", array_type(type_name(result.type), result.size()), " ",
                                  elsewhere, elements_of(*result.constant), ";\n");
      } else if (std::string& port = slots_[slots_[model_->outputs[i]].owner].port; port.empty()) {
        port = text("std::as_writable_bytes(y", i, ").data()");
      } else {
        elsewhere = text("at<const ", type_name(result.type), ">(", port, ", ", result.size(), ")");
      }
      if (!elsewhere.empty())
        final_copies_ += text("  std::ranges::copy(detail::", elsewhere, ", y", i, ".begin());\n");
    }
  }

  REQUANT_LAZY void locate_spans() {
    for (written_layer& written : layers_) {
      for (const layer_span& span : written.spans) {
        written.owners.push_back(span.id == no_value ? no_value : slots_[span.id].owner);
        written.ports.push_back(span.id == no_value ? "" : slots_[written.owners.back()].port);
      }
    }
  }

  REQUANT_LAZY std::string ports(std::string_view role, const std::vector<value_id>& ids) {
    std::string code;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const operand& port = operand_of(ids[i]);
      code += text("struct ", role, "_", i, " {\n  using element = ", type_name(port.type),
                   ";\n  static constexpr std::string_view name = ", string_literal(model_->values[ids[i]].name),
                   ";\n  static constexpr ", array_type("std::int64_t", port.rank()), " shape", literals(port.extents),
                   ";\n  static constexpr std::size_t size = ", port.size(), ";\n");
      if (port.quantized) code += text("  static constexpr ::requant::affine map", literal(port.map()), ";\n");
      code += "};\n\n";
    }
    return code;
  }

  REQUANT_LAZY std::string run_function(const layer_calls& calls) {
    std::string code =
        text("/// The spans must not overlap. False if an index, a length or a divisor is out of range.\n",
             std::ranges::any_of(layers_, &written_layer::may_fail) ? "[[nodiscard]] " : "", "inline bool run(");
    for (std::size_t i = 0; i < model_->inputs.size(); ++i) {
      code += text("[[maybe_unused]] std::span<const input_", i, "::element, input_", i, "::size> x", i,
                   ",\n                ");
    }
    for (std::size_t i = 0; i < model_->outputs.size(); ++i) {
      code +=
          text("[[maybe_unused]] std::span<output_", i, "::element, output_", i, "::size> y", i, ",\n                ");
    }
    code +=
        "arena& memory = static_arena) noexcept {\n"
        "  [[maybe_unused]] std::byte* const tensors = memory.bytes.data();\n"
        "  [[maybe_unused]] const std::span scratch = std::span(memory.bytes).subspan(detail::tensor_bytes);\n";
    return code + calls.statements() + final_copies_ + "  return true;\n}\n";
  }

  cpu_family cpu_;
  std::shared_ptr<const graph> model_;
  planning_settings settings_;
  std::vector<slot> slots_;
  std::vector<written_layer> layers_;
  std::string constant_outputs_;
  std::string final_copies_;
};

}  // namespace requant::detail::cpp
