// Adding a metric to a catalogue, and reading its arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/spelling.hpp>
#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

using word_list = std::vector<std::string>;

/// Adds a metric whose maker gets exactly as many arguments as there are `defaults`.
REQUANT_LAZY void add_metric(metric_catalogue& known, std::string name, std::string summary, word_list defaults,
                             std::function<std::unique_ptr<metric>(const word_list&)> make) {
  known.add(std::move(name), std::move(summary),
            [fallback = std::move(defaults), make_filled = std::move(make)](const word_list& given) {
              return make_filled(spelling::with_defaults(given, fallback));
            });
}

REQUANT_LAZY std::size_t count_from(std::string_view words, int least) {
  return static_cast<std::size_t>(spelling::number_within(words, least, 1 << 20));
}

REQUANT_LAZY channel_axis channel_axis_called(std::string_view words) {
  return static_cast<channel_axis>(spelling::choice(words, {"NHWC", "NCHW"}));
}

REQUANT_LAZY std::optional<std::int64_t> optional_token(std::string_view words) {
  return words.empty() ? std::nullopt : std::optional(spelling::number<std::int64_t>(words));
}

}  // namespace requant::detail
