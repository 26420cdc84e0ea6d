// Where a set of statistics came from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/core/shape.hpp>

namespace requant::detail {

/// What the passes ask of the samples. With it they can be repeated where the samples are not at hand.
struct input_facts {
  std::vector<shape> example;               ///< the shapes of the first sample
  std::vector<std::string> masks;           ///< the names of the inputs that are masks
  std::vector<std::string> infinite_masks;  ///< those among them that hide only with minus infinity
};

/// Which samples of which data ran through which model.
struct shard_origin {
  std::uint32_t model_checksum = 0;
  std::uint32_t data_checksum = 0;  ///< of the first sample of the whole data
  std::size_t data_size = 0;
  std::size_t index = 0;
  std::size_t count = 1;
  input_facts facts{};

  REQUANT_LAZY std::size_t start_of(std::size_t shard_index) const noexcept {
    return static_cast<std::size_t>(std::uint64_t{data_size} * shard_index / count);
  }
  REQUANT_LAZY std::size_t first() const noexcept { return start_of(index); }
  REQUANT_LAZY std::size_t end() const noexcept { return start_of(index + 1); }
};

}  // namespace requant::detail
