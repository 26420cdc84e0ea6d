// The IR that a job is about to write, while the fields that act on its layers amend it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/job/source_model.hpp>
#include <requant/core/some_names.hpp>

namespace requant::detail::cfg {

using compass::port;

class draft {
 public:
  REQUANT_LAZY draft(compass::document written, const configuration& settings, const source_model& origins)
      : file(std::move(written)), config(settings), source(origins) {}

  compass::document file;
  const configuration& config;
  const source_model& source;

  /// Whether the layers now give other results than the graph from which they were written.
  bool computes_otherwise = false;

  /// The value of a field for the layer of the float model that `written` stands for.
  REQUANT_LAZY const std::string& setting(const layer& written, std::string_view name) const {
    const layer* origin = source.layer_of(written.name);
    return origin != nullptr ? config.of(*origin, name) : config[name];
  }

  REQUANT_LAZY bool flag(const layer& written, std::string_view name) const { return setting(written, name) == "true"; }

  /// Absent if the field is empty.
  REQUANT_LAZY std::optional<int> number(const layer& written, std::string_view name) const {
    const std::string& words = setting(written, name);
    return words.empty() ? std::nullopt : std::optional(spelling::number<int>(words));
  }

  /// Layers with the same complaint share one warning.
  REQUANT_LAZY void warn(const layer& subject, const std::string& complaint) {
    complaints_[complaint].push_back(subject.name);
  }

  REQUANT_LAZY void report(configuration& listener) const {
    for (const auto& [complaint, names] : complaints_) {
      listener.warn(text(complaint, ": ", some_names(names)));
    }
  }

 private:
  std::map<std::string, std::vector<std::string>> complaints_;
};

}  // namespace requant::detail::cfg
