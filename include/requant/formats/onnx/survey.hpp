// A look over a whole model before any of it is imported: which operators it lacks, and how large it will be.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include <requant/formats/onnx/import_rules.hpp>
#include <requant/formats/onnx/node_order.hpp>
#include <requant/formats/onnx/parse.hpp>
#include <requant/runtime/missing_operators.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::onnx {

/// The name by which rules and registries know a node's operator.
REQUANT_LAZY std::string qualified_op(const node_proto& source) {
  return source.domain.empty() ? std::string(source.op_type) : text(source.domain, ".", source.op_type);
}

/// Tells how each node of a model is to be imported. Making one refuses a model that cannot be.
class survey {
 public:
  REQUANT_LAZY survey(const model_proto& model, const registry& operators) : operators_(operators) {
    for (const function_proto& function : model.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
    inlined_size(model.graph.nodes, 0);
    missing_.report();
  }

  /// The function to inline for a node. Null if there is none, or if the operator is known and so needs none.
  REQUANT_LAZY const function_proto* function_for(const node_proto& source) const {
    const auto found = functions_.find({source.domain, source.op_type, source.overload});
    return found == functions_.end() || is_known(qualified_op(source)) ? nullptr : found->second;
  }

 private:
  REQUANT_LAZY bool is_known(const std::string& op) const {
    return operators_.contains(op) || find_import_rule(op) != nullptr;
  }

  REQUANT_LAZY std::size_t inlined_size(std::span<const node_proto> nodes, std::size_t depth) {
    require(depth <= max_nesting, "functions call themselves, or nest deeper than the limit of ", max_nesting);
    std::size_t size = nodes.size();
    for (const node_proto& source : nodes) {
      if (const function_proto* function = function_for(source)) {
        if (!function_sizes_.contains(function)) function_sizes_[function] = inlined_size(function->nodes, depth + 1);
        size += function_sizes_[function];
      } else if (!is_known(qualified_op(source))) {
        missing_.add(qualified_op(source), name_of(source));
      }
      for (const attribute_proto& attribute : source.attributes) {
        if (attribute.graph) size += inlined_size(attribute.graph->nodes, depth + 1);
      }
      require_node_count(size);
    }
    return size;
  }

  const registry& operators_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const function_proto*> functions_;
  std::map<const function_proto*, std::size_t> function_sizes_;
  missing_operators missing_;
};

}  // namespace requant::detail::onnx
