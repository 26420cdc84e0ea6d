// What `finetune` takes beyond the options of `quantize`.
#pragma once

#include <cstddef>

#include <requant/quantize/quantize_options.hpp>

namespace requant {

struct finetune_options {
  /// The index of each sample's class; the leading axis counts samples. With none, the float model is distilled.
  const tensor* labels = nullptr;

  std::size_t epochs = 10;
  std::size_t batch_size = 8;

  /// How far a 4-bit weight may move in the first steps, as a share of its channel's range. Other widths and the other
  /// parameters keep in proportion.
  double learning_rate = 0.001;

  /// The layers, and the nodes' output ranges, that learn.
  layer_filter layers{};
};

namespace detail {

inline constexpr double highest_learning_rate = 0.1;

}  // namespace detail
}  // namespace requant
