// A network under construction from a graph: its names, its ports and its constants.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/analysis/infer.hpp>
#include <requant/compass/ir/document.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::compass {

/// A name that reads back as itself: Compass drops or splits at some characters, and respells whatever looks like a
/// number, a truth value or a type.
REQUANT_LAZY std::string safe_name(std::string name) {
  const auto is_unsafe = [](char letter) {
    return !is_word_letter(letter) && std::string_view("/:.-#").find(letter) == std::string_view::npos;
  };
  std::ranges::replace_if(name, is_unsafe, '_');
  const std::string word = spelling::lower(name);
  const auto whole = spelling::number_in<std::int64_t>(name);
  const bool is_odd_number = spelling::number_in<double>(name) && (!whole || text(*whole) != name);
  const bool is_type = word.starts_with("dtype.") || word.starts_with("float") ||
                       std::ranges::count(element_formats, word, &element_format::name) > 0;
  const bool is_respelt = is_odd_number || is_type || word == "true" || word == "false";
  return name.empty() || is_respelt ? "_" + name : name;
}

/// Compass's scale for `step`: where there is one, the float whose reciprocal is `step` again.
REQUANT_LAZY float reciprocal_scale(float step) {
  const float nearest = 1 / step;
  for (const float scale : {nearest, std::nextafter(nearest, 0.0F), std::nextafter(nearest, 2 * nearest)}) {
    if (1 / scale == step) return scale;
  }
  return nearest;
}

REQUANT_LAZY port port_of(const value& source) {
  require(has_static_shape(source), "the shape of '", source.name, "' depends on data");
  port result{.name = source.name, .format = format_of(source.type), .extents = *source.extents};
  if (!result.is_float()) result.codes = result.format.codes();
  if (source.quantized) {
    const affine& map = source.quantized->per_tensor();
    result.codes = source.quantized->codes;
    result.format = format_of(result.codes);
    result.scale = reciprocal_scale(map.scale);
    result.zp = -std::int64_t{map.zero_point};
  }
  return result;
}

/// What all the networks of one file share.
struct export_setting {
  const registry& operators;
  document& file;
  name_pool tensor_names{};
  name_pool layer_names{};
};

class network_writer {
 public:
  REQUANT_LAZY network_writer(const graph& source, export_setting& shared) : model(source), setting(shared) {}

  const graph& model;
  export_setting& setting;
  network result;

  /// `described` under a name that no other tensor has.
  REQUANT_LAZY port claim(port described) const {
    described.name = setting.tensor_names.claim(safe_name(described.name));
    return described;
  }

  bool has_port(value_id id) const { return ports_.contains(id); }
  REQUANT_LAZY void set_port(value_id id, port described) { ports_[id] = std::move(described); }

  /// The tensor that holds a value. A constant gets its layer when it is first asked for.
  REQUANT_LAZY const port& port_for(value_id id) {
    const value& source = model.values[id];
    if (!has_port(id)) set_port(id, claim(port_of(source)));
    if (source.constant && written_constants_.insert(id).second) add_constant(*source.constant, ports_[id]);
    return ports_[id];
  }

  REQUANT_LAZY layer& add(std::string_view name, std::string type, std::vector<port> bottoms, std::vector<port> tops) {
    layer& added = result.layers.emplace_back();
    added.name = setting.layer_names.claim(safe_name(std::string(name)));
    added.type = std::move(type);
    added.bottoms = std::move(bottoms);
    added.tops = std::move(tops);
    return added;
  }

  REQUANT_LAZY void add_constant(const tensor& contents, const port& top) {
    require(contents.size() > 0, "the constant '", top.name, "' is empty");
    layer& added = add(top.name, "Constant", {}, {top});
    added.set_constant("weights", contents, top.format);
    if (!setting.file.is_quantized) return;
    added.set("weights_scale", top.scale);
    added.set("weights_zp", top.zp);
  }

  /// A layer that gives the elements of `from` the shape, and the scale, of `to`.
  REQUANT_LAZY void add_reshape(std::string_view name, const port& from, const port& to) {
    add(name, "Reshape", {from}, {to}).set("shape", to.extents);
  }

 private:
  std::map<value_id, port> ports_;
  std::set<value_id> written_constants_;
};

}  // namespace requant::detail::compass
