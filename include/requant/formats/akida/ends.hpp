// What comes before the first layer and after the last: conversions, changes of layout, and a Softmax for the host.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <vector>

#include <requant/formats/akida/layer.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::akida {

using node_chain = std::vector<const node*>;

REQUANT_LAZY bool only_rearranges(const node& subject) {
  return subject.is<ops::flatten, ops::identity, ops::reshape, ops::squeeze, ops::transpose, ops::unsqueeze>();
}

/// Whether a node takes a whole number from each channel of 8-bit codes, and gives the exact differences as words.
REQUANT_LAZY bool takes_offsets(const node& subject, const graph& model) {
  if (!subject.is<ops::sub>()) return false;
  const value& x = model.values[subject.inputs[0]];
  const value& offsets = model.values[subject.inputs[1]];
  const value& y = model.values[subject.outputs[0]];
  return x.quantized && size_of(x.type) == 1 && offsets.constant && offsets.quantized == x.quantized &&
         offsets.constant->extents() == shape{image::of(x).channels} && y.quantized && y.type == dtype::int16 &&
         y.quantized->maps == x.quantized->maps;
}

/// Those offsets, from the lowest code. They are what the padding of the unsigned input holds.
REQUANT_LAZY shape padding_values_of(const node& offsetting, const graph& model) {
  const value& given = model.values[offsetting.inputs[1]];
  shape numbers = to_vector<std::int64_t>(*given.constant);
  for (std::int64_t& number : numbers) {
    number -= given.type == dtype::int8 ? INT8_MIN : 0;
  }
  return numbers;
}

/// The nodes from the input on that the layer InputQuantizer stands for.
REQUANT_LAZY node_chain head_of(const rewriter& links) {
  node_chain chain;
  value_id id = links.model().inputs.front();
  for (const node* next = links.sole_user(id); next != nullptr; next = links.sole_user(id)) {
    const bool is_offset = takes_offsets(*next, links.model());
    if (!only_rearranges(*next) && !next->is<ops::quantize>() && !is_offset) break;
    chain.push_back(next);
    id = next->outputs[0];
    if (is_offset) break;
  }
  return chain;
}

/// The nodes that lead from the last layer to the output, in their order.
REQUANT_LAZY node_chain tail_of(const rewriter& links) {
  node_chain chain;
  for (const node* last = links.producer(links.model().outputs.front()); last != nullptr;
       last = links.producer(last->inputs[0])) {
    const bool is_softmax =
        last->is<ops::softmax, ops::log_softmax>() && !last->has_input(1) && is_floating(links[last->inputs[0]].type);
    if (!only_rearranges(*last) && !last->is<ops::dequantize>() && !is_softmax) break;
    chain.insert(chain.begin(), last);
  }
  return chain;
}

/// Whether a node is in the head or in the tail of `model`.
REQUANT_LAZY bool is_at_an_end(const node& subject, graph model) {
  if (model.inputs.empty() || model.outputs.empty()) return false;
  const rewriter links(model);
  const auto is_subject = [&](const node* link) { return link->outputs == subject.outputs; };
  return std::ranges::any_of(head_of(links), is_subject) || std::ranges::any_of(tail_of(links), is_subject);
}

/// The numbers 0, 1, 2, ... in a tensor of that shape, to follow where its elements go.
REQUANT_LAZY tensor places_in(const shape& extents) {
  std::vector<std::int32_t> places(element_count(extents));
  std::iota(places.begin(), places.end(), 0);
  return {extents, places};
}

/// `places` after the moves of `chain`, as a list.
REQUANT_LAZY std::vector<std::int32_t> moved_by(const node_chain& chain, tensor places, const graph& model) {
  for (const node* link : chain) {
    if (link->is<ops::transpose>()) places = transposed(places, link->as<ops::transpose>().order(places.rank()));
    places.reshape(model.values[link->outputs[0]].extents.value());
  }
  return to_vector<std::int32_t>(places);
}

REQUANT_LAZY shape channels_first(const image& x) { return {1, x.channels, x.height, x.width}; }
REQUANT_LAZY shape channels_last(const image& x) { return {1, x.height, x.width, x.channels}; }

/// For each element of a channel-last image, its place in the channel-first one.
REQUANT_LAZY tensor places_of_planes(const image& x) { return transposed(places_in(channels_first(x)), {0, 2, 3, 1}); }

}  // namespace requant::detail::akida
