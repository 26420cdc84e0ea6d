// From a graph to a network of Akida's layers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/akida/ends.hpp>
#include <requant/formats/akida/rules.hpp>

namespace requant::detail::akida {

/// An index into `network::layers`.
using layer_id = std::size_t;

struct placed_layer : layer {
  std::string name{};
  std::vector<layer_id> sources{};
  bool is_flat = false;  ///< its result is [N, C] in the file, and not [N, C, H, W]
};

/// Layer 0 stands for the quantized input, and the last gives the output.
struct network {
  std::vector<placed_layer> layers{};
  node_chain head{};
  node_chain tail{};

  REQUANT_LAZY bool reads_unsigned() const { return layers.at(1).kind == layer_kind::input_conv; }
};

REQUANT_LAZY class network_builder {
 public:
  /// `model` has one input and one output, and must outlive the network.
  explicit network_builder(graph& model) : model_(model), links_(model) {}

  /// Every node that cannot be written is named in one message.
  network run() && {
    made_.head = head_of(links_);
    made_.tail = tail_of(links_);
    require(!made_.head.empty() && links_[made_.head.back()->outputs[0]].quantized, "input '",
            links_[model_.inputs.front()].name, "' does not become codes of one scale");
    start(made_.head.back()->outputs[0]);
    std::string lines;
    for (const node& current : model_.nodes) {
      if (std::ranges::count(made_.head, &current) + std::ranges::count(made_.tail, &current) > 0) continue;
      catching<error>([&] { add(current); },
                      [&](const error& cause) { lines += text("\n  ", describe(current), ": ", cause.what()); });
    }
    require(lines.empty(), "these nodes cannot be written for Akida (start from the float model, with ",
            "'requant quantize --target akida'):", lines);
    require(made_.layers.size() > 1, "the model has no layer");
    finish();
    return std::move(made_);
  }

 private:
  /// The quantizer takes one reader, so a layer stands between it and several.
  void start(value_id codes) {
    const value& x = links_[codes];
    made_.layers.push_back({{.gives = image::of(x)}, "quantize"});
    givers_[codes] = 0;
    if (links_.users(codes).size() <= 1) return;
    require(x.type == dtype::int8, "an input of ", x.type, " has more than one reader");
    givers_[codes] = copy_of(0);
  }

  void add(const node& subject) {
    layer_list layers = layers_for({model_, subject});
    std::vector<layer_id> sources;
    const bool joins = subject.is<ops::add, ops::concat>();
    for (std::size_t index = 0; index < (joins ? subject.inputs.size() : 1); ++index) {
      require(!links_[subject.inputs[index]].constant, "it reads a constant");
      const auto found = givers_.find(subject.inputs[index]);
      if (found == givers_.end()) return;  // it follows a node that was refused
      sources.push_back(found->second);
    }
    layer_id last = sources.front();
    if (joins) {
      last = join(subject, layers.front(), sources);
    } else {
      if (!layers.empty() && fuse(subject, layers.front(), last)) layers.erase(layers.begin());
      for (layer& each : layers) {
        last = append(std::move(each), subject.name, last);
      }
    }
    // A device cannot start a skip connection at the layer that reads its bytes.
    const bool forks = made_.layers[last].kind == layer_kind::input_conv && links_.users(subject.outputs[0]).size() > 1;
    givers_[subject.outputs[0]] = forks ? copy_of(last) : last;
  }

  layer_id push(placed_layer added) {
    made_.layers.push_back(std::move(added));
    return made_.layers.size() - 1;
  }

  layer_id copy_of(layer_id source) {
    return append(copying_layer(made_.layers[source].gives), made_.layers[source].name + ":copy", source);
  }

  /// Two operands at a time, which are not the same layer.
  layer_id join(const node& subject, const layer& how, const std::vector<layer_id>& sources) {
    for (std::size_t index = 0; index < sources.size(); ++index) {
      const placed_layer& source = made_.layers[sources[index]];
      require(source.gives == image::of(links_[subject.inputs[index]]), "it reads an image that has been reshaped");
      require(source.is_flat == made_.layers[sources.front()].is_flat, "it joins a dense layer and a convolution");
    }
    layer_id last = sources.front();
    for (const layer_id next : std::span(sources).subspan(1)) {
      placed_layer joined{how, subject.name, {last, next == last ? copy_of(next) : next}, made_.layers[last].is_flat};
      if (how.kind == layer_kind::concat)
        joined.gives.channels = made_.layers[last].gives.channels + made_.layers[next].gives.channels;
      last = push(std::move(joined));
    }
    return last;
  }

  /// Max pooling and a table join the layer before them. Neither changes a bit by that, since rescaling keeps order.
  bool fuse(const node& subject, const layer& added, layer_id source) {
    placed_layer& earlier = made_.layers[source];
    const node* producer = links_.producer(subject.inputs[0]);
    if (!added.copies || source == 0 || links_.sole_user(subject.inputs[0]) == nullptr) return false;
    if (!producer->is<ops::conv, ops::conv_transpose, ops::linear>() || !takes_table(earlier.kind)) return false;
    if (!earlier.table.empty()) return false;
    if (added.max_pool ? !takes_pool(earlier) : added.table.empty() || earlier.is_rectified) return false;
    earlier.max_pool = added.max_pool;
    earlier.table = added.table;
    earlier.gives = added.gives;
    return true;
  }

  /// A layer has one mode of padding for its convolution and its pool.
  static bool takes_pool(const layer& conv) {
    return (conv.kind == layer_kind::conv || conv.kind == layer_kind::input_conv) &&
           conv.window.pads == window_in(padding_mode::same, conv.window.size, conv.window.stride, conv.takes).pads;
  }

  static bool can_be_dense(const layer& given) {
    return given.kind == layer_kind::conv && given.takes.pixels() == 1 && given.window.size == 1 &&
           given.table.empty() && !given.max_pool && !given.sums_pixels;
  }

  layer_id append(layer added, const std::string& name, layer_id source) {
    const placed_layer& earlier = made_.layers[source];
    if (earlier.is_flat || earlier.gives != added.takes) {
      require(can_be_dense(added), earlier.is_flat ? "only a dense layer, with a ReLU at most, can follow a dense one"
                                                   : "it reads an image that has been reshaped");
      added.kind = layer_kind::dense;
      added.takes = earlier.gives;
    }
    if (added.kind == layer_kind::input_conv) fold_offsets(added, source);
    const auto is_stored = [](std::int64_t offset) {
      return nearest_bias(offset) == offset && std::abs(offset) < INT32_MAX;
    };
    require(std::ranges::all_of(added.bias, is_stored), "its bias has more than 8 significant bits");
    const bool is_flat = added.kind == layer_kind::dense;
    return push({std::move(added), name, {source}, is_flat});
  }

  /// The device reads unsigned codes as they are. Their offsets fill the padding, and come off the bias.
  void fold_offsets(layer& first, layer_id source) const {
    require(source == 0, "only the first layer reads other codes than int8");
    const node& last = *made_.head.back();
    first.padding_values = takes_offsets(last, model_) ? padding_values_of(last, model_) : shape(first.takes.channels);
    const shape excess = filter_sums(first.weights, first.padding_values);
    first.bias.resize(excess.size());
    std::ranges::transform(first.bias, excess, first.bias.begin(), std::minus{});
  }

  /// A classifier ends in a dense layer, so that its result is a vector.
  void finish() {
    placed_layer& last = made_.layers.back();
    if (!can_be_dense(last) || links_[model_.outputs.front()].extents.value().size() > 2) return;
    last.kind = layer_kind::dense;
    last.is_flat = true;
  }

  const graph& model_;
  rewriter links_;
  network made_;
  std::map<value_id, layer_id> givers_;
};

}  // namespace requant::detail::akida
