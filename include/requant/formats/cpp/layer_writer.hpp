// One node as C++: a namespace with its constants, and a function over the spans that it needs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/common/export_context.hpp>
#include <requant/formats/cpp/cpu_family.hpp>
#include <requant/formats/cpp/literals.hpp>
#include <requant/ops/real_operands.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::cpp {

/// A parameter of a layer's function.
struct layer_span {
  enum class role : std::uint8_t {
    input,
    output,
    temporary,  ///< lives for this call
    history,    ///< lives from one run to the next, and starts as `fill`
  };

  std::string name;
  role use = role::temporary;
  dtype type = dtype::int8;
  std::size_t count = 0;
  value_id id = no_value;  ///< of an input or an output
  std::int32_t fill = 0;

  REQUANT_LAZY std::string element() const { return (use == role::input ? "const " : "") + type_name(type); }
};

/// What the caller of a layer with one output may do to save memory.
struct layer_freedom {
  bool works_in_place = false;  ///< the output may be an input of its size

  /// If not 0, the output has this many rows, and the function may be called for one at a time.
  std::size_t rows = 0;

  /// Whether it then gets its inputs uncut, and the row's number. Otherwise it gets that row of each.
  bool takes_first_row = false;

  /// Which rows of an input each row needs, if that input may be a ring.
  std::optional<window_axis> window{};
};

/// What a rule writes to. The members that make something return its name in the source.
class layer_writer : public export_context {
 public:
  REQUANT_LAZY layer_writer(const graph& whole, const node& subject, plan_context& planned, const registry& known,
                            cpu_family family)
      : export_context(whole, subject), context(planned), operators(known), cpu(family) {}

  REQUANT_LAZY std::string input_span(std::size_t index) {
    const operand& given = context.input(index);
    const std::string name = text("x", index);
    if (given.constant) return std::ranges::count(defined_, name) > 0 ? name : define_array(name, *given.constant);
    return add({name, layer_span::role::input, given.type, given.size(), source.inputs[index]});
  }

  REQUANT_LAZY std::string output_span(std::size_t index = 0) {
    const operand& result = context.output(index);
    return add({text("y", index), layer_span::role::output, result.type, result.size(), source.outputs[index]});
  }

  REQUANT_LAZY std::string temporary(dtype type, std::size_t count) {
    return add({text("t", spans_.size()), layer_span::role::temporary, type, count});
  }

  /// Room for `frames` of input 0.
  REQUANT_LAZY std::string history(std::size_t frames) {
    const operand& frame = context.input(0);
    return add({"history", layer_span::role::history, frame.type, frames * frame.size(), no_value,
                frame.quantized ? frame.map().zero_point : 0});
  }

  /// Elements that live from one run to the next, and start as 0.
  REQUANT_LAZY std::string state(dtype type, std::size_t count) {
    return add({text("s", spans_.size()), layer_span::role::history, type, count});
  }

  /// Working memory for a kernel, as bytes. Its size is an expression, since the kernel may change in a later release.
  REQUANT_LAZY std::string scratch(const std::string& bytes) {
    define("std::size_t", "scratch_bytes", " = " + bytes);
    return "scratch";
  }

  REQUANT_LAZY std::string define(std::string_view type, const std::string& name, std::string_view initialiser) {
    declare(text("inline constexpr ", type, " ", name, initialiser, ";"));
    return defined_.emplace_back(name);
  }

  REQUANT_LAZY std::string define_array(const std::string& name, const tensor& contents) {
    return define(array_type(type_name(contents.type()), contents.size()), name, elements_of(contents));
  }

  void declare(const std::string& declaration) { declarations_ += declaration + "\n"; }

  template <class... Parts>
  void statement(const Parts&... parts) {
    statements_ += text("  ", parts..., "\n");
  }

  /// Says that the statements so far compute each element from those in its place, on spans of any length.
  REQUANT_LAZY void allow_any_part() {
    freedom.works_in_place = true;
    const operand& result = context.output(0);
    if (result.rank() != 4) return;
    freedom.rows = static_cast<std::size_t>(result.extents[0] * result.extents[1]);
    freedom.window = window_axis::sliding(freedom.rows, 1);
  }

  /// Ends the run if the data is wrong, where the interpreter reports an error.
  REQUANT_LAZY void fail_if(const std::string& condition, std::string_view indent = "") {
    statement(indent, "if (", condition, ") return false;");
    may_fail_ = true;
  }

  /// The encodings and the quantized types of operands that are activations.
  REQUANT_LAZY encoding input_codes(std::size_t index = 0) const { return encoding_of(context.input(index)); }
  REQUANT_LAZY encoding output_codes() const { return encoding_of(context.output(0)); }
  std::string input_type(std::size_t index = 0) const { return code_type_name(context.input(index).type); }
  std::string output_type() const { return code_type_name(context.output(0).type); }

  // The rest is for the writer of the whole model.

  const std::vector<layer_span>& spans() const noexcept { return spans_; }
  bool may_fail() const noexcept { return may_fail_; }  ///< if so, its function tells whether all went well
  REQUANT_LAZY bool has_scratch() const { return std::ranges::count(defined_, "scratch_bytes") > 0; }

  /// The function is not inlined, so that the stack holds one layer at a time.
  REQUANT_LAZY std::string in_namespace(std::string_view name) const {
    std::string parameters;
    for (const layer_span& span : spans_) {
      parameters += text(parameters.empty() ? "" : ", ", "std::span<", span.element(), "> ", span.name);
    }
    if (has_scratch()) parameters += ", std::span<std::byte> scratch";
    if (freedom.takes_first_row) parameters += ", std::size_t first_row = 0";
    return text("// ", string_literal(source.name), ": ", source.op, " to ", context.output(first_output()).extents,
                "\nnamespace ", name, " {\n", declarations_, "[[gnu::noinline]] inline ", may_fail_ ? "bool" : "void",
                " run(", parameters, ") noexcept {\n", statements_, may_fail_ ? "  return true;\n" : "",
                "}\n}  // namespace ", name, "\n\n");
  }

  plan_context& context;
  const registry& operators;
  cpu_family cpu;
  layer_freedom freedom;

 private:
  REQUANT_LAZY std::string add(const layer_span& span) {
    if (std::ranges::count(spans_, span.name, &layer_span::name) == 0) spans_.push_back(span);
    return span.name;
  }

  REQUANT_LAZY std::size_t first_output() const {
    std::size_t index = 0;
    while (!source.has_output(index)) {
      ++index;
    }
    return index;
  }

  std::vector<layer_span> spans_;
  std::vector<std::string> defined_;
  std::string declarations_;
  std::string statements_;
  bool may_fail_ = false;
};

}  // namespace requant::detail::cpp
