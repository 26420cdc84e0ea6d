// Shapes and parameters as expressions in symbols: the `ds_` attributes of the IR.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/network_writer.hpp>
#include <requant/compass/job/amend/draft.hpp>

namespace requant::detail::cfg {

inline constexpr std::string_view shape_key = "ds_output_shape";

REQUANT_LAZY bool has_symbols(std::string_view expressions) {
  return std::ranges::any_of(expressions, [](char letter) { return compass::is_word_letter(letter) && letter > '9'; });
}

/// Hands the expressions of the float IR on to the layers that write the same tensors.
class expression_carrier {
 public:
  REQUANT_LAZY explicit expression_carrier(const draft& written) : written_(written) {
    for (const layer& each : written.source.document().main.layers) {
      for (std::size_t i = 0; i < each.tops.size(); ++i) {
        sources_.try_emplace(compass::safe_name(each.tops[i].name), tensor_source{&each, i});
      }
    }
  }

  REQUANT_LAZY void carry_to(layer& subject) {
    std::vector<std::string> shapes;
    for (const port& top : subject.tops) {
      const tensor_source* from = source_of(top);
      if (from == nullptr) continue;
      if (does_the_work_of(subject, *from->origin)) carry_parameters(*from->origin, subject);
      const auto listed = from->origin->has(shape_key) ? from->origin->names(shape_key) : std::vector<std::string>{};
      if (from->index < listed.size()) shapes.push_back(listed[from->index]);
    }
    if (shapes.size() == subject.tops.size()) subject.set(shape_key, shapes);
  }

  /// The layers that depend on a symbol, and that passes have folded or merged for the shapes that the IR declares.
  REQUANT_LAZY std::vector<std::string> lost_layers() const {
    std::vector<std::string> names;
    for (const layer& each : written_.source.document().main.layers) {
      if (!kept_.contains(&each) && must_be_kept(each)) names.push_back(each.name);
    }
    return names;
  }

 private:
  struct tensor_source {
    const layer* origin;
    std::size_t index;
  };

  /// A tensor that was converted has a suffix that starts with ':' or '#'.
  REQUANT_LAZY const tensor_source* source_of(const port& tensor) const {
    for (std::string name = tensor.name;; name.erase(name.find_last_of(":#"))) {
      if (const auto found = sources_.find(name); found != sources_.end()) {
        return found->second.origin->tops[found->second.index].extents == tensor.extents ? &found->second : nullptr;
      }
      if (name.find_last_of(":#") == std::string::npos) return nullptr;
    }
  }

  REQUANT_LAZY static bool does_the_work_of(const layer& subject, const layer& origin) {
    const bool slices = subject.type == "Slice" && (origin.type == "Crop" || origin.type == "StridedSlice");
    if (subject.type == "Transpose" && origin.has("perm") && origin.names("perm") != subject.names("perm"))
      return false;
    return (slices || spelling::same(subject.type, origin.type)) &&
           std::ranges::equal(subject.bottoms, origin.bottoms, {}, &port::extents, &port::extents);
  }

  REQUANT_LAZY void carry_parameters(const layer& origin, layer& subject) {
    kept_.insert(&origin);
    for (const auto& [key, expressions] : origin.entries) {
      if (key.starts_with("ds_") && key != shape_key && key != "ds_crops") subject.entries[key] = expressions;
    }
    if (!origin.has("ds_crops")) return;
    std::vector<std::string> begin;  // a Crop is written as a Slice
    std::vector<std::string> end;
    for (const auto& bounds : origin.list_of("ds_crops", compass::list_items<>)) {
      require(bounds.size() == 2, compass::describe(origin), ": 'ds_crops' must hold pairs");
      begin.push_back(bounds[0]);
      end.push_back(bounds[1]);
    }
    subject.set("ds_begin", begin);
    subject.set("ds_end", end);
  }

  /// One for each axis, or none.
  REQUANT_LAZY std::vector<std::string> expressions_of(const port& tensor) const {
    const tensor_source& from = sources_.at(compass::safe_name(tensor.name));
    if (!from.origin->has(shape_key)) return {};
    const auto listed = from.origin->list_of(shape_key, compass::list_items<>);
    const bool fits = from.index < listed.size() && listed[from.index].size() == tensor.rank();
    return fits ? listed[from.index] : std::vector<std::string>{};
  }

  /// To a pass, such a Transpose is only a Reshape.
  REQUANT_LAZY bool moves_symbol_of_one(const layer& transpose) const {
    const std::vector<std::string> axes = expressions_of(transpose.top());
    const std::vector<std::string> order = transpose.names("perm");
    for (std::size_t i = 0; i < std::min(axes.size(), order.size()); ++i) {
      if (has_symbols(axes[i]) && transpose.top().extents[i] == 1 && order[i] != text(i)) return true;
    }
    return false;
  }

  REQUANT_LAZY bool must_be_kept(const layer& origin) const {
    if (origin.is_input()) return std::ranges::any_of(expressions_of(origin.top()), has_symbols<>);
    if (origin.type == "Shape") return !written_.source.document().main.symbols.empty();
    if (origin.type == "Transpose" && origin.has("perm")) return moves_symbol_of_one(origin);
    const auto is_symbolic_parameter = [](const auto& entry) {
      return entry.first.starts_with("ds_") && entry.first != shape_key && has_symbols(entry.second);
    };
    return written_.config.of(origin, "ds_parameter_constant") == "disable" &&
           std::ranges::any_of(origin.entries, is_symbolic_parameter);
  }

  const draft& written_;
  std::map<std::string, tensor_source> sources_;
  std::set<const layer*> kept_;
};

REQUANT_LAZY void drop_expressions(compass::network& part) {
  for (layer& each : part.layers) {
    std::erase_if(each.entries, [](const auto& entry) { return entry.first.starts_with("ds_"); });
  }
}

REQUANT_LAZY void carry_expressions(draft& written) {
  compass::network& part = written.file.main;
  expression_carrier carrier(written);
  std::ranges::for_each(part.layers, [&](layer& each) { carrier.carry_to(each); });
  const std::vector<std::string> lost = carrier.lost_layers();
  if (lost.empty()) {
    part.symbols = written.source.document().main.symbols;
    return;
  }
  const bool is_asked =
      std::ranges::any_of(part.layers, [&](const layer& each) { return written.flag(each, "enable_ds"); });
  require(!is_asked,
          "enable_ds: these layers depend on the symbols, but were rewritten for fixed shapes: ", some_names(lost));
  drop_expressions(part);
  for (const std::string& name : lost) {
    written.warn(*written.source.layer_of(name), "the IR has fixed shapes, since these layers were rewritten for them");
  }
}

/// The first axis of an input, if the graph leaves that open, gets the symbol `batch`.
REQUANT_LAZY void name_open_batch(draft& written) {
  const graph& network = written.source.network();
  compass::network& part = written.file.main;
  for (std::size_t i = 0; i < network.inputs.size(); ++i) {
    const std::optional<shape>& declared = network.values[network.inputs[i]].extents;
    layer& input = *std::ranges::find(part.layers, part.inputs[i], [](const layer& each) { return each.top().name; });
    if (!declared || is_static(*declared) || !written.flag(input, "enable_ds")) continue;
    std::vector<std::string> axes = compass::list_items(compass::spell(input.top().extents));
    axes.front() = "batch";
    input.set(shape_key, std::vector(1, axes));
    part.symbols = {"batch"};
  }
}

/// `pinned` is "all", "disable", or a 0 or a 1 for each of the first tops.
REQUANT_LAZY void pin_shapes(layer& subject, const std::string& pinned) {
  if (pinned == "disable") return;
  std::vector<std::string> flags =
      pinned == "all" ? std::vector<std::string>(subject.tops.size(), "1") : spelling::items(pinned);
  flags.resize(subject.tops.size(), "0");
  std::vector<std::string> shapes = subject.has(shape_key) ? subject.names(shape_key) : std::vector<std::string>{};
  shapes.resize(subject.tops.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (spelling::choice(flags[i], {"0", "1"}) == 1) shapes[i] = compass::spell(subject.tops[i].extents);
  }
  if (std::ranges::count(flags, "1") == 0) return;
  require(std::ranges::count(shapes, "") == 0, compass::describe(subject), " has no expression for its other outputs");
  subject.set(shape_key, shapes);
}

/// An expression `ds_X` gives way to the numbers of the attribute X.
REQUANT_LAZY void pin_parameters(layer& subject) {
  for (auto& [key, expressions] : subject.entries) {
    if (key.starts_with("ds_") && subject.has(key.substr(3))) expressions = subject.spelling(key.substr(3));
  }
  if (subject.type != "Slice" || !subject.has("begin")) return;
  subject.set("ds_begin", subject.spelling("begin"));
  subject.set("ds_end", subject.spelling("end"));
}

/// The NPU's compiler works out the shapes that have no expression.
REQUANT_LAZY void amend_dynamic_shapes(draft& written) {
  carry_expressions(written);
  name_open_batch(written);
  const bool is_fixed = written.file.main.symbols.empty();
  for (layer& subject : written.file.main.layers) {
    const bool lacks_shape = subject.type == "Reshape" && !subject.has(shape_key);
    if (is_fixed && lacks_shape && written.flag(subject, "enable_ds")) pin_shapes(subject, "all");
    within("ds_output_shape_constant",
           [&] { pin_shapes(subject, written.setting(subject, "ds_output_shape_constant")); });
    const std::string& parameters = written.setting(subject, "ds_parameter_constant");
    if (parameters == "default") pin_parameters(subject);
  }
}

}  // namespace requant::detail::cfg
