// One message for all the operators that stand in a model's way.
#pragma once

#include <map>
#include <string>

#include <requant/core/error.hpp>

namespace requant::detail {

class missing_operators {
 public:
  void add(const std::string& op, const std::string& node_name) { first_users_.try_emplace(op, node_name); }

  /// Throws one error that lists them all.
  void report() const {
    std::string list;
    for (const auto& [op, node_name] : first_users_) {
      list += text(list.empty() ? "" : ", ", op, " (node '", node_name, "')");
    }
    require(list.empty(), first_users_.size() == 1 ? "unsupported operator: " : "unsupported operators: ", list);
  }

 private:
  std::map<std::string, std::string> first_users_;
};

}  // namespace requant::detail
