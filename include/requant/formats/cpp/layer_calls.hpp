// The statements that call a generated model's layers, each on its part of the arena.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/cpp/layer_writer.hpp>
#include <requant/formats/cpp/memory_plan.hpp>

namespace requant::detail::cpp {

/// The generated file's own helpers for chains.
inline constexpr std::string_view row_helpers = R"(/// A row of a tensor, or of a ring that holds its latest rows.
template <class T>
std::span<T> row_of(std::span<T> rows, std::size_t size, std::size_t row) noexcept {
  return rows.subspan(row % (rows.size() / size) * size, size);
}

/// A function that sees to it that `make` has been called for each row before the one that it is given.
template <class Make>
auto rows_by(Make make) noexcept {
  return [make, made = std::size_t{0}](std::size_t end) mutable {
    for (; made < end; ++made) make(made);
  };
}

/// The end of the input's rows that a row of windows reads.
constexpr std::size_t rows_under(rq::window_axis axis, std::size_t row) noexcept {
  return std::min(std::max(row * axis.stride + axis.reach(), axis.padding) - axis.padding, axis.input);
}

)";

/// A layer's function, and where the values that it names lie.
struct written_layer {
  std::string name;
  std::string code;
  std::vector<layer_span> spans;
  bool has_scratch = false;
  bool may_fail = false;  ///< if so, it has no rows
  layer_freedom freedom{};
  std::vector<value_id> owners{};    ///< for each span, the value whose memory it is, if any
  std::vector<std::string> ports{};  ///< and the bytes of the caller's span, if it lies there
};

class layer_calls {
 public:
  REQUANT_LAZY layer_calls(const std::vector<written_layer>& layers, cpu_family cpu) : layers_(layers) {
    for (std::size_t time = 0; time < layers.size(); ++time) {
      add_tensors(time);
    }
    std::vector<memory_plan::savings> savings(layers.size());
    for (std::size_t time = 0; time < layers.size(); ++time) {
      savings[time].in_place = in_place_pair(time);
      if (saves_memory(cpu) && time > 0) offer_ring(time, savings[time]);
    }
    plan_ = memory_plan(lives_, std::move(savings));
  }

  std::size_t tensor_bytes() const noexcept { return plan_.bytes(); }

  REQUANT_LAZY std::string statements() const {
    std::string fills;
    std::string calls;
    for (std::size_t time = 0; time < layers_.size(); ++time) {
      const bool is_in_chain = plan_.is_chained(time) || plan_.is_chained(time + 1);
      calls += is_in_chain ? link(time) : "  " + call(time, false);
      for (std::size_t i = 0; i < layers_[time].spans.size(); ++i) {
        const layer_span& span = layers_[time].spans[i];
        if (span.use != role::history) continue;
        fills += text("    std::ranges::fill(", argument(time, i), ", static_cast<", span.element(), ">(", span.fill,
                      "));\n");
      }
    }
    return fills.empty() ? calls
                         : "  if (!memory.has_history) {\n" + fills + "    memory.has_history = true;\n  }\n" + calls;
  }

 private:
  using tensor_id = memory_plan::tensor_id;
  using role = layer_span::role;

  REQUANT_LAZY void add_tensors(std::size_t time) {
    const written_layer& layer = layers_[time];
    auto& ids = tensors_.emplace_back(layer.spans.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const layer_span& span = layer.spans[i];
      if (!layer.ports[i].empty()) continue;
      if (span.use == role::input) {
        ids[i] = tensor_of_.at(layer.owners[i]);
        lives_[tensor_of_.at(layer.owners[i])].last = time;
        continue;
      }
      ids[i] = tensor_of_[layer.owners[i]] = lives_.size();
      const bool stays = span.use == role::history;
      lives_.push_back({span.count * size_of(span.type), stays ? 0 : time, stays ? layers_.size() : time});
    }
  }

  /// The tensor in the arena that a layer with one output makes.
  REQUANT_LAZY std::optional<tensor_id> result_of(std::size_t time) const {
    const std::vector<layer_span>& spans = layers_[time].spans;
    return tensors_[time].at(
        static_cast<std::size_t>(std::ranges::find(spans, role::output, &layer_span::use) - spans.begin()));
  }

  REQUANT_LAZY std::optional<std::pair<tensor_id, tensor_id>> in_place_pair(std::size_t time) const {
    if (!layers_[time].freedom.works_in_place) return std::nullopt;
    const std::vector<layer_span>& spans = layers_[time].spans;
    const layer_span& y = *std::ranges::find(spans, role::output, &layer_span::use);
    const std::optional<tensor_id> result = result_of(time);
    for (std::size_t i = 0; i < spans.size(); ++i) {
      const std::optional<tensor_id> id = tensors_[time][i];
      const bool is_alike =
          spans[i].use == role::input && spans[i].count == y.count && size_of(spans[i].type) == size_of(y.type);
      if (result && id && is_alike && lives_[*id].last == time) return std::pair(*result, *id);
    }
    return std::nullopt;
  }

  REQUANT_LAZY void offer_ring(std::size_t time, memory_plan::savings& savings) const {
    const layer_freedom& before = layers_[time - 1].freedom;
    const layer_freedom& after = layers_[time].freedom;
    if (before.rows == 0 || after.rows == 0 || !after.window || after.window->input != before.rows) return;
    const std::optional<tensor_id> between = result_of(time - 1);
    if (!between || lives_[*between].last != time) return;
    savings.ring = between;
    savings.ring_bytes = lives_[*between].bytes / before.rows * std::min(after.window->reach(), before.rows);
  }

  REQUANT_LAZY std::string argument(std::size_t time, std::size_t index) const {
    const layer_span& span = layers_[time].spans[index];
    const std::optional<tensor_id> id = tensors_[time][index];
    return text("detail::at<", span.element(), ">(",
                id ? text("tensors + ", plan_.offset(*id)) : layers_[time].ports[index], ", ",
                id ? std::min(span.count, plan_.bytes_of(*id) / size_of(span.type)) : span.count, ")");
  }

  REQUANT_LAZY std::string call(std::size_t time, bool is_one_row) const {
    const written_layer& layer = layers_[time];
    std::string code = text(layer.may_fail ? "if (!" : "", "detail::", layer.name, "::run(");
    for (std::size_t i = 0; i < layer.spans.size(); ++i) {
      const bool is_cut = is_one_row && (layer.spans[i].use == role::output || !layer.freedom.takes_first_row);
      code += i == 0 ? "" : ",\n      ";
      code +=
          is_cut ? text("detail::row_of(", argument(time, i), ", ", layer.spans[i].count / layer.freedom.rows, ", row)")
                 : argument(time, i);
    }
    if (layer.has_scratch) code += ", scratch";
    if (is_one_row && layer.freedom.takes_first_row) code += ", row";
    return code + (layer.may_fail ? ")) return false;\n" : ");\n");
  }

  /// A layer of a chain asks the one before it for the rows that it needs. The last sets them all going.
  REQUANT_LAZY std::string link(std::size_t time) const {
    const layer_freedom& freedom = layers_[time].freedom;
    std::string code = text("  auto rows_", time, " = detail::rows_by([&](std::size_t row) {\n");
    if (plan_.is_chained(time))
      code += text("    rows_", time - 1, "(detail::rows_under(", literal(freedom.window.value_or(window_axis{})),
                   ", row));\n");
    code += "    " + call(time, true) + "  });\n";
    return plan_.is_chained(time + 1) ? code : code + text("  rows_", time, "(", freedom.rows, ");\n");
  }

  const std::vector<written_layer>& layers_;
  std::vector<std::vector<std::optional<tensor_id>>>
      tensors_;  ///< for each layer's spans, unless they are the caller's
  std::map<value_id, tensor_id> tensor_of_;
  std::vector<memory_plan::tensor_life> lives_;
  memory_plan plan_;
};

}  // namespace requant::detail::cpp
