// The JSON of settings by layer: read as `opt_config`, and written as a template for it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <requant/compass/job/job_options.hpp>
#include <requant/compass/job/source_model.hpp>

namespace requant::detail::cfg {

struct json_key {
  std::string_view key;
  std::string_view field_name;
};

inline constexpr auto json_keys = std::to_array<json_key>({
    {"q_mode_activation", "quantize_method_for_activation"},
    {"q_mode_weight", "quantize_method_for_weight"},
    {"q_bits_activation", "activation_bits"},
    {"q_bits_weight", "weight_bits"},
    {"q_bits_bias", "bias_bits"},
    {"q_strategy_activation", "calibration_strategy_for_activation"},
    {"q_strategy_weight", "calibration_strategy_for_weight"},
    {"lut_items_in_bits", "lut_items_in_bits"},
    {"force_dtype_int", "force_dtype_int"},
    {"force_shift_positive", "force_shift_positive"},
    {"running_statistic_momentum", "running_statistic_momentum"},
    {"histc_bins", "histc_bins"},
    {"trigger_float_op", "trigger_float_op"},
    {"with_winograd", "with_winograd"},
});

template <class Json>
void read_setting(const std::string& layer_name, const std::string& key, const Json& setting, configuration& config) {
  if (key == "just_for_display") return;
  require(setting.is_primitive() && !setting.is_null(), key, ": expected a word, a number, true or false");
  const std::string words = setting.is_string() ? setting.template get<std::string>() : setting.dump();
  if (key == "extra_params" || key == "approx_params") {
    const bool is_default = words.find_first_of("123456789") == std::string::npos;
    if (!is_default) config.warn(text(key, " = ", words, " is not followed: an operator has one integer form"));
    return;
  }
  std::vector<std::string> keys;
  for (const json_key& known : json_keys) {
    if (known.key == key) {
      return within(key, [&] { config.set_for_layer(layer_name, field_called(known.field_name), words); });
    }
    keys.emplace_back(known.key);
  }
  fail("there is no key '", key, "'", spelling::suggestion(key, keys));
}

/// JSON allows a key twice, and all but its last value would be lost.
template <class Json>
Json parse_without_repeats(std::string_view contents) {
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, typename Json::parse_event_t event, const Json& parsed) {
    constexpr int deepest = 16;
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    require(depth <= deepest, "values are nested past the limit of ", deepest);
    if (event == Json::parse_event_t::key) {
      require(open_objects.back().insert(parsed.template get<std::string>()).second, parsed.dump(), " is given twice");
    }
    return true;
  };
  try {
    return Json::parse(contents, check);
  } catch (const typename Json::exception& problem) {
    fail("is not JSON in UTF-8: ", problem.what());
  }
}

/// A layer that the model lacks draws only a warning, since Compass's own templates list the layers that it inserted.
template <class Json = nlohmann::ordered_json>
void read_layer_json(const std::filesystem::path& path, const source_model& source, configuration& config) {
  const mapped_file file(path);
  std::vector<std::string> names;
  for (const layer* each : source.layers()) {
    names.push_back(each->name);
  }
  const std::set<std::string_view> known(names.begin(), names.end());
  int suggestions_left = 16;  // each compares a name with all the others
  within(path.string(), [&] {
    const Json layers = parse_without_repeats<Json>(file.text());
    require(layers.is_object(), "expected an object with the names of layers as its keys");
    for (const auto& entry : layers.items()) {
      if (!known.contains(entry.key())) {
        const std::string hint = suggestions_left-- > 0 ? spelling::suggestion(entry.key(), names) : "";
        config.warn(text(path.string(), ": there is no layer '", entry.key(), "'", hint));
      }
      within(text("layer '", entry.key(), "'"), [&] {
        require(entry.value().is_object(), "expected an object of settings");
        for (const auto& setting : entry.value().items()) {
          read_setting(entry.key(), spelling::lower(spelling::trimmed(setting.key())), setting.value(), config);
        }
      });
    }
  });
}

/// It refers to `similarities`.
REQUANT_LAZY std::map<std::string_view, const layer_similarity*> by_name(
    const std::vector<layer_similarity>& similarities) {
  std::map<std::string_view, const layer_similarity*> named;
  for (const layer_similarity& each : similarities) {
    named.emplace(each.name, &each);
  }
  return named;
}

template <class Json>
Json settings_of_layer(const layer& subject, const configuration& config) {
  Json settings;
  for (const json_key& known : json_keys) {
    const std::string& words = config.of(subject, known.field_name);
    const bool is_word = std::ranges::find(field_table::all, known.field_name, &field::name)->syntax.empty();
    settings[std::string(known.key)] = is_word ? Json(words) : Json::parse(words);
  }
  return settings;
}

/// Each layer's settings as they were applied, and how near its output came to float.
template <class Json = nlohmann::ordered_json>
std::string layer_template(const source_model& source, const configuration& config,
                           const std::vector<layer_similarity>& similarities) {
  const auto measured = by_name(similarities);
  typename Json::object_t layers;  // appended to, since its own search by key is linear
  std::map<std::string_view, std::ptrdiff_t> positions;
  for (const layer* each : source.layers()) {
    const auto [position, is_new] = positions.emplace(each->name, std::ssize(layers));
    if (is_new) layers.emplace_back(each->name, Json());
    Json& settings = layers.begin()[position->second].second = settings_of_layer<Json>(*each, config);
    Json& shown = settings["just_for_display"] = {{"layer_id", each->id}, {"layer_type", each->type}};
    if (const auto found = measured.find(each->name); found != measured.end()) {
      shown["range"] = {found->second->range.min, found->second->range.max};
      shown["similarity"] = found->second->cosine;
      shown["MSE"] = found->second->mean_squared_error;
    }
  }
  return Json(std::move(layers)).dump(4, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace requant::detail::cfg
