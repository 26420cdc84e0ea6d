// One message for all the operators that stand in a model's way.
#pragma once

#include <map>
#include <string>

#include <requant/core/error.hpp>
#include <requant/ops/pointwise/family.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

class missing_operators {
 public:
  /// Those that running `model` needs. A quantized Table's body is only a record of what its entries stand for.
  REQUANT_LAZY static missing_operators of(const graph& model, const registry& operators) {
    missing_operators missing;
    missing.survey(model, operators);
    return missing;
  }

  REQUANT_LAZY void add(const std::string& op, const std::string& node_name) {
    first_users_.try_emplace(op, node_name);
  }

  /// Lists them all. It is empty if there are none.
  REQUANT_LAZY std::string message() const {
    std::string list;
    for (const auto& [op, node_name] : first_users_) {
      list += text(list.empty() ? "" : ", ", op, " (node '", node_name, "')");
    }
    return list.empty() ? list : text("unsupported operator", first_users_.size() == 1 ? ": " : "s: ", list);
  }

  REQUANT_LAZY void report() const { require(first_users_.empty(), message()); }

 private:
  REQUANT_LAZY void survey(const graph& model, const registry& operators) {
    for (const node& current : model.nodes) {
      if (!operators.contains(current.op)) add(current.op, current.name);
      if (current.is<ops::table>() && current.attributes.contains("entries")) continue;
      for (const graph& body : current.bodies) {
        survey(body, operators);
      }
    }
  }

  std::map<std::string, std::string> first_users_;
};

}  // namespace requant::detail
