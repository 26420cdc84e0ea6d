// Where a generated model's tensors lie. To lower the peak of RAM, a layer may write over its input, and neighbouring
// layers may run as a chain, a row at a time, with only a ring of rows between one and the next.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/runtime/arena.hpp>

namespace requant::detail::cpp {

class memory_plan {
 public:
  using tensor_id = std::size_t;

  /// A tensor that lives from one layer to another, both included.
  struct tensor_life {
    std::size_t bytes = 0;
    std::size_t first = 0;
    std::size_t last = 0;
  };

  /// What a layer could do to save memory.
  struct savings {
    /// Its output and an input, which no later layer reads, and which it may overwrite.
    std::optional<std::pair<tensor_id, tensor_id>> in_place{};

    /// The output of the layer before, if it may be a ring, and the bytes that it then takes.
    std::optional<tensor_id> ring{};
    std::size_t ring_bytes = 0;
  };

  memory_plan() = default;

  /// Takes the lowest peak, and for that the fewest rings.
  REQUANT_LAZY memory_plan(std::vector<tensor_life> tensors, std::vector<savings> layers)
      : tensors_(std::move(tensors)), layers_(std::move(layers)), is_chained_(layers_.size()) {
    count_bytes();
    choose_chains(lowest_peak());
    place();
  }

  /// Whether a layer takes rows from the one before it.
  bool is_chained(std::size_t layer) const { return layer < is_chained_.size() && is_chained_[layer]; }

  std::size_t offset(tensor_id id) const { return offsets_[id]; }
  std::size_t bytes_of(tensor_id id) const { return tensors_[id].bytes; }
  std::size_t bytes() const noexcept { return bytes_; }

 private:
  static constexpr std::size_t longest_chain = 64;

  REQUANT_LAZY void count_bytes() {
    born_.resize(layers_.size() + 1);
    std::vector<std::size_t> dying(layers_.size() + 1);
    for (const tensor_life& tensor : tensors_) {
      born_[tensor.first] += tensor.bytes;
      dying[tensor.last] += tensor.bytes;
    }
    std::size_t live = 0;
    for (std::size_t time = 0; time < layers_.size(); ++time) {
      live_.push_back(live += born_[time]);
      live -= dying[time];
    }
  }

  /// Calls `action(first, bytes)` for each chain that could end with the layer `last`, the shortest first.
  template <class Action>
  void for_each_chain(std::size_t last, const Action& action) const {
    const auto& in_place = layers_[last].in_place;
    action(last, live_[last] - (in_place ? tensors_[in_place->first].bytes : 0));
    std::size_t added = 0;
    std::size_t saved = 0;
    for (std::size_t first = last; first > 0 && layers_[first].ring && last - first < longest_chain; --first) {
      added += born_[first];
      saved += tensors_[*layers_[first].ring].bytes - layers_[first].ring_bytes;
      action(first - 1, live_[first - 1] + added - saved);
    }
  }

  REQUANT_LAZY std::size_t lowest_peak() const {
    std::vector<std::size_t> peaks(layers_.size() + 1, SIZE_MAX);  // of the layers before each
    peaks[0] = 0;
    for (std::size_t last = 0; last < layers_.size(); ++last) {
      for_each_chain(last, [&](std::size_t first, std::size_t bytes) {
        peaks[last + 1] = std::min(peaks[last + 1], std::max(peaks[first], bytes));
      });
    }
    return peaks.back();
  }

  REQUANT_LAZY void choose_chains(std::size_t peak) {
    constexpr std::size_t impossible = SIZE_MAX / 2;
    std::vector<std::size_t> rings(layers_.size() + 1, impossible);  // the fewest in the layers before each
    std::vector<std::size_t> starts(layers_.size());
    rings[0] = 0;
    for (std::size_t last = 0; last < layers_.size(); ++last) {
      for_each_chain(last, [&](std::size_t first, std::size_t bytes) {
        if (bytes > peak || rings[first] + last - first >= rings[last + 1]) return;
        rings[last + 1] = rings[first] + last - first;
        starts[last] = first;
      });
    }
    for (std::size_t end = layers_.size(); end > 0; end = starts[end - 1]) {
      for (std::size_t layer = starts[end - 1] + 1; layer < end; ++layer) {
        is_chained_[layer] = true;
        tensors_[*layers_[layer].ring].bytes = layers_[layer].ring_bytes;
      }
    }
  }

  /// The layers of a chain run at one time.
  REQUANT_LAZY void place() {
    arena_layout arena;
    for (const tensor_life& tensor : tensors_) {
      arena.add(tensor.bytes);
    }
    std::vector<std::size_t> times;
    for (std::size_t layer = 0; layer <= layers_.size(); ++layer) {
      times.push_back(is_chained(layer) ? times.back() : layer);
      if (layer == layers_.size() || is_chained(layer) || is_chained(layer + 1)) continue;
      if (const auto& in_place = layers_[layer].in_place) arena.nest(in_place->first, in_place->second, 0);
    }
    for (tensor_id id = 0; id < tensors_.size(); ++id) {
      arena.touch(id, times[tensors_[id].first]);
      arena.touch(id, times[tensors_[id].last]);
    }
    arena.place();
    for (tensor_id id = 0; id < tensors_.size(); ++id) {
      offsets_.push_back(arena.offset(id));
    }
    bytes_ = arena.bytes();
  }

  std::vector<tensor_life> tensors_;
  std::vector<savings> layers_;
  std::vector<std::size_t> born_;  ///< the bytes of the tensors that each layer starts
  std::vector<std::size_t> live_;  ///< and of all that live while it runs
  std::vector<bool> is_chained_;
  std::vector<std::size_t> offsets_;
  std::size_t bytes_ = 0;
};

}  // namespace requant::detail::cpp
