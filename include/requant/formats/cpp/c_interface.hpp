// The C functions of a generated model: their declarations in C99, and their definitions in C++.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <requant/formats/cpp/literals.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/planner.hpp>
#include <requant/runtime/program.hpp>

namespace requant::detail::cpp {

class c_interface {
 public:
  /// `name` is the model's namespace, with which all the C names start.
  REQUANT_LAZY c_interface(const graph& model, std::string name, const registry& operators) : name_(std::move(name)) {
    const std::shared_ptr<const program> planned = plan_graph(
        share_checked(model), declared_shapes(model), settings_for({.instruction_set = isa::scalar}, operators));
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      add_port("input", i, model.values[model.inputs[i]].name, planned->input_operands[i]);
    }
    for (std::size_t i = 0; i < model.outputs.size(); ++i) {
      add_port("output", i, model.values[model.outputs[i]].name, planned->output_operands[i]);
    }
  }

  /// All of the header but its first line.
  REQUANT_LAZY std::string declarations() const { return filled(header_text); }

  /// What follows the declarations and the model's C++ in the source file.
  REQUANT_LAZY std::string definitions() const { return filled(source_text); }

 private:
  static constexpr std::string_view header_text = R"(#ifndef $NAME_H
#define $NAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

$ports#ifdef __cplusplus
extern "C" {
#endif

/* One run, on arrays that do not overlap. False if an index, a length or a divisor in the data is out of range. */
bool $name_run($parameters);

/* Forgets what streaming layers remember. */
void $name_reset(void);

/* Those two use one static arena. For each further thread or stream, make one in memory of your own, which may have any
   alignment. The result is null if there are fewer bytes than $name_arena_bytes(). */
typedef struct $name_arena $name_arena;
size_t $name_arena_bytes(void);
$name_arena* $name_make_arena(void* memory, size_t bytes);
bool $name_run_in($name_arena* arena$more_parameters);
void $name_reset_in($name_arena* arena);

#ifdef __cplusplus
}
#endif

#endif
)";

  static constexpr std::string_view source_text = R"(
#include <memory>
#include <new>

struct $name_arena {
  $name::arena memory;
};

bool $name_run($parameters) {
  return $name::run($arguments$name::static_arena);
}

void $name_reset(void) { $name::reset(); }

size_t $name_arena_bytes(void) { return sizeof($name_arena) + alignof($name_arena) - 1; }

$name_arena* $name_make_arena(void* memory, size_t bytes) {
  if (memory == nullptr || bytes < $name_arena_bytes()) return nullptr;
  return new (std::align(alignof($name_arena), sizeof($name_arena), memory, bytes)) $name_arena;
}

bool $name_run_in($name_arena* arena$more_parameters) {
  return $name::run($argumentsarena->memory);
}

void $name_reset_in($name_arena* arena) { $name::reset(arena->memory); }
)";

  REQUANT_LAZY static std::string in_capitals(std::string words) {
    std::ranges::transform(words, words.begin(), [](char letter) {
      return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
    });
    return words;
  }

  REQUANT_LAZY void add_port(std::string_view role, std::size_t index, const std::string& given_name,
                             const operand& port) {
    require(port.type != dtype::wide, role, " '", given_name, "' holds wide numbers, which C lacks");
    const std::string own = text(role, "_", index);
    const std::string type = text(name_, "_", own, "_t");
    const std::string macro = "#define " + in_capitals(text(name_, "_", own, "_"));
    std::string element = type_name(port.type);
    if (element.starts_with("std::")) element.erase(0, std::string_view("std::").size());
    std::string extents;
    for (const std::int64_t extent : port.extents) {
      extents += text(extents.empty() ? "" : ", ", extent);
    }

    ports_ += text("typedef ", element, " ", type, ";\n", macro, "NAME ", string_literal(given_name), "\n", macro,
                   "SIZE ", port.size(), "\n", macro, "RANK ", port.rank(), "\n");
    if (port.rank() > 0) ports_ += text(macro, "SHAPE {", extents, "}\n");
    if (port.quantized) {
      ports_ +=
          text(macro, "SCALE ", literal(port.map().scale), "\n", macro, "ZERO_POINT (", port.map().zero_point, ")\n");
    }
    ports_ += "\n";

    const std::string pointee = (role == "input" ? "const " : "") + type;
    parameters_ += text(", ", pointee, "* ", own);
    arguments_ += text("std::span<", pointee, ", ", port.size(), ">(", own, ", ", port.size(), "),\n      ");
  }

  /// What is put in is not searched again, so the model's names stay text.
  REQUANT_LAZY std::string filled(std::string_view pattern) const {
    const std::pair<std::string_view, std::string> fields[] = {
        {"$name", name_},
        {"$NAME", in_capitals(name_)},
        {"$ports", ports_},
        {"$parameters", parameters_.empty() ? "void" : parameters_.substr(2)},
        {"$more_parameters", parameters_},
        {"$arguments", arguments_}};
    std::string result;
    for (std::size_t mark = pattern.find('$'); mark != std::string_view::npos; mark = pattern.find('$')) {
      result += pattern.substr(0, mark);
      pattern.remove_prefix(mark);
      const auto* field =
          std::ranges::find_if(fields, [&](const auto& known) { return pattern.starts_with(known.first); });
      result += field->second;
      pattern.remove_prefix(field->first.size());
    }
    return result + std::string(pattern);
  }

  std::string name_;
  std::string ports_;
  std::string parameters_;  ///< each after a comma
  std::string arguments_;   ///< each before a comma
};

}  // namespace requant::detail::cpp
