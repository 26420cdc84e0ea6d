// What a document tells about the graph that is imported from it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/ir/network_writer.hpp>

namespace requant::detail::compass {

/// Finds the layer that a node or a value comes from. It refers to the document.
class layer_index {
 public:
  REQUANT_LAZY explicit layer_index(const document& source) {
    for_each_layer(source, [&](const layer& current) { layers_.try_emplace(current.name, &current); });
    for_each_layer(source, [&](const layer& current) {
      for (const port& top : current.tops) {
        layers_.try_emplace(top.name, &current);
      }
    });
    for (const auto& [name, origin] : std::map(layers_)) {
      layers_.try_emplace(safe_name(name), origin);  // as it is written
    }
  }

  /// Whatever stands for a layer is named after it or one of its tops, with any suffixes that start with '/', ':' or
  /// '#'. Null for another name.
  REQUANT_LAZY const layer* find(std::string_view name) const {
    for (;; name = name.substr(0, name.find_last_of("/:#"))) {
      if (const auto found = layers_.find(name); found != layers_.end()) return found->second;
      if (name.find_last_of("/:#") == std::string_view::npos) return nullptr;
    }
  }

 private:
  std::map<std::string, const layer*, std::less<>> layers_;
};

/// The real ranges that a float model states for its tensors and constants, by the names of their values.
REQUANT_LAZY std::map<std::string, real_range, std::less<>> given_ranges(const document& source) {
  std::map<std::string, real_range, std::less<>> ranges;
  for_each_layer(source, [&](const layer& current) {
    for (const port& top : current.tops) {
      if (top.calibrated) ranges.try_emplace(top.name, *top.calibrated);
    }
    for (const auto& named : current.constants) {
      const std::string key = named.first + "_range";
      const auto bounds =
          within(describe(current), [&] { return current.has(key) ? current.reals(key) : std::vector<float>{}; });
      if (bounds.size() == 2)
        ranges.try_emplace(text(current.name, "/", named.first), real_range{bounds[0], bounds[1]});
    }
  });
  return ranges;
}

}  // namespace requant::detail::compass
