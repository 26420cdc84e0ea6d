// A .tflite file before it is encoded: tensors, and the builtin operators between them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <requant/formats/tflite/circle_schema.hpp>
#include <requant/graph/graph.hpp>

namespace requant::detail::tflite::writing {

/// An index into `file_graph::tensors`.
using tensor_id = std::int32_t;

struct file_tensor : value {
  tensor_id view_of = no_tensor;  ///< the tensor that it is a RESHAPE of
  bool is_resource = false;       ///< the handle of a variable

  const shape& dims() const { return *extents; }  // NOLINT(bugprone-unchecked-optional-access): `add` checks it
};

/// The table of an operator's options.
struct file_options {
  using setting = std::variant<std::int8_t, std::int32_t, float, std::string>;

  options_type type = options_type::none;
  std::vector<std::pair<std::uint16_t, setting>> fields{};  ///< by slot

  template <class T>
  file_options& set(field<T> which, const auto& number) {
    if constexpr (std::is_same_v<T, string_ref>) {
      fields.emplace_back(which.slot(), std::string(number));
    } else if constexpr (sizeof(T) == 1) {
      fields.emplace_back(which.slot(), static_cast<std::int8_t>(number));
    } else {
      require(std::is_same_v<T, float> || static_cast<double>(number) <= INT32_MAX, "a setting is too large");
      fields.emplace_back(which.slot(), static_cast<T>(number));
    }
    return *this;
  }

  template <class T>
  T get(field<T> which) const {
    const auto found = std::ranges::find(fields, which.slot(), &std::pair<std::uint16_t, setting>::first);
    if (found == fields.end()) return which.fallback;
    return static_cast<T>(std::get<std::conditional_t<sizeof(T) == 1, std::int8_t, T>>(found->second));
  }
};

struct file_operator {
  builtin code{};
  std::vector<tensor_id> inputs{};
  std::vector<tensor_id> outputs{};  ///< none if it is there for its effect on a variable
  file_options options{};
};

struct file_graph {
  std::deque<file_tensor> tensors{};  ///< a deque, so that references outlive an addition
  std::vector<file_operator> operators{};
  std::vector<tensor_id> inputs{};
  std::vector<tensor_id> outputs{};

  const file_tensor& operator[](tensor_id id) const { return tensors[static_cast<std::size_t>(id)]; }
  file_tensor& operator[](tensor_id id) { return tensors[static_cast<std::size_t>(id)]; }

  REQUANT_LAZY tensor_id add(value added) {
    if (added.quantized) added.type = added.quantized->storage();
    require(added.extents && is_static(*added.extents), "the shape of '", added.name, "' is not fixed");
    const std::size_t count = element_count(*added.extents);
    require(count > 0 && count <= INT32_MAX, "'", added.name, "' has ", count, " elements");
    tensors.push_back({std::move(added)});
    return static_cast<tensor_id>(tensors.size() - 1);
  }
};

class node_export;

/// Whom a file is for.
struct file_dialect {
  file_format format = tflite_format;
  std::string_view target = "litert";
  std::string_view runtime = "LiteRT";
  void (*write)(const node_export&) = nullptr;  ///< in place of `write_node`
  void (*finish)(file_graph&) = nullptr;        ///< once all nodes and outputs are written
};

struct file_model {
  file_dialect dialect{};
  file_graph main{};
  file_graph start{};  ///< gives the variables their first values, if there are any
};

/// Drops the operators and the tensors that neither an output nor a variable needs.
REQUANT_LAZY void drop_unused(file_graph& part) {
  std::vector<bool> is_used(part.tensors.size());
  const auto use = [&](tensor_id id) {
    if (id != no_tensor) is_used[static_cast<std::size_t>(id)] = true;
  };
  const auto is_needed = [&](tensor_id id) -> bool { return is_used[static_cast<std::size_t>(id)]; };
  std::ranges::for_each(part.inputs, use);
  std::ranges::for_each(part.outputs, use);
  std::vector<file_operator> kept;
  for (file_operator& step : std::views::reverse(part.operators)) {
    if (!step.outputs.empty() && std::ranges::none_of(step.outputs, is_needed)) continue;
    std::ranges::for_each(step.inputs, use);
    std::ranges::for_each(step.outputs, use);
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);

  file_graph result{.operators = std::move(kept), .inputs = part.inputs, .outputs = part.outputs};
  std::vector<tensor_id> new_ids;
  for (std::size_t id = 0; id < part.tensors.size(); ++id) {
    new_ids.push_back(static_cast<tensor_id>(result.tensors.size()));
    if (is_used[id]) result.tensors.emplace_back(std::move(part.tensors[id])).view_of = no_tensor;
  }
  const auto renumber = [&](std::vector<tensor_id>& ids) {
    for (tensor_id& id : ids) {
      if (id != no_tensor) id = new_ids[static_cast<std::size_t>(id)];
    }
  };
  renumber(result.inputs);
  renumber(result.outputs);
  for (file_operator& step : result.operators) {
    renumber(step.inputs);
    renumber(step.outputs);
  }
  part = std::move(result);
}

}  // namespace requant::detail::tflite::writing
