// Moving elements to places that other operands decide. An element has `width` bytes. What a kernel does not write
// stays as it is, so the caller fills y first.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <requant/kernels/gather.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// Writes the element `on` in each line of y, at that line's index. An index outside the line writes nothing.
REQUANT_LAZY void one_hot(const line_shape& around, std::span<const std::int64_t> indices,
                          std::span<const std::byte> on, std::span<std::byte> y) noexcept {
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::optional position = detail::position_at(indices[i], static_cast<std::int64_t>(around.extent));
    if (!position) continue;
    const std::size_t row = i / around.inner * around.extent + *position;
    std::ranges::copy(on, &y[(row * around.inner + i % around.inner) * on.size()]);
  }
}

/// Copies what lies on and above diagonal `k` of each matrix, or without `upper` on and below it. `matrices` is
/// [count, rows, columns].
REQUANT_LAZY void copy_triangle(const line_shape& matrices, std::int64_t k, bool upper, std::size_t width,
                                std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const auto rows = static_cast<std::int64_t>(matrices.extent);
  const auto columns = static_cast<std::int64_t>(matrices.inner);
  const std::int64_t offset = std::clamp(k, -rows, columns) + (upper ? 0 : 1);
  for (std::size_t row = 0; row < matrices.outer * matrices.extent; ++row) {
    const auto cut = static_cast<std::size_t>(
        std::clamp<std::int64_t>(static_cast<std::int64_t>(row % matrices.extent) + offset, 0, columns));
    const std::size_t first = (row * matrices.inner + (upper ? cut : 0)) * width;
    std::copy_n(x.data() + first, (upper ? matrices.inner - cut : cut) * width, y.data() + first);
  }
}

/// Reverses the first lengths[b] steps of each sample b. x is [steps, samples, ...], or with `is_batch_first`
/// [samples, steps, ...].
REQUANT_LAZY [[nodiscard]] kernel_fault reverse_sequences(std::size_t steps, bool is_batch_first,
                                                          std::span<const std::int64_t> lengths,
                                                          std::span<const std::byte> x,
                                                          std::span<std::byte> y) noexcept {
  const std::size_t bytes = x.size() / (steps * lengths.size());
  for (std::size_t sample = 0; sample < lengths.size(); ++sample) {
    if (lengths[sample] < 0 || std::cmp_greater(lengths[sample], steps)) {
      return bad_number{lengths[sample], static_cast<std::int64_t>(steps)};
    }
    const auto length = static_cast<std::size_t>(lengths[sample]);
    const auto start_of = [&](std::size_t time) {
      return (is_batch_first ? sample * steps + time : time * lengths.size() + sample) * bytes;
    };
    for (std::size_t time = 0; time < steps; ++time) {
      std::copy_n(&x[start_of(time < length ? length - 1 - time : time)], bytes, &y[start_of(time)]);
    }
  }
  return {};
}

/// Writes `length` positions of each line of a cache, from its sample's start, or from 0 if there are no `starts`.
REQUANT_LAZY [[nodiscard]] kernel_fault update_cache(const line_shape& around, std::size_t length, bool wraps,
                                                     std::span<const std::int64_t> starts, std::size_t width,
                                                     std::span<const std::byte> update,
                                                     std::span<std::byte> cache) noexcept {
  const auto extent = static_cast<std::int64_t>(around.extent);
  const std::size_t bytes = around.inner * width;
  for (std::size_t block = 0; block < around.outer; ++block) {
    const std::int64_t start = starts.empty() ? 0 : starts[block / (around.outer / starts.size())];
    if (start < 0 || (!wraps && std::cmp_greater(start, around.extent - length))) return bad_number{start, extent};
    for (std::size_t i = 0; i < length; ++i) {
      const std::size_t position = (static_cast<std::size_t>(start % extent) + i) % around.extent;
      std::copy_n(&update[(block * length + i) * bytes], bytes, &cache[(block * around.extent + position) * bytes]);
    }
  }
  return {};
}

/// Copies the slices that `selector` keeps to the front of the axis, and returns how many they are.
REQUANT_LAZY std::int64_t compact(const line_shape& around, std::span<const bool> selector, std::size_t width,
                                  std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const std::size_t bytes = around.inner * width;
  for (std::size_t block = 0; block < around.outer && !y.empty(); ++block) {
    std::byte* next = y.data() + block * around.extent * bytes;
    for (std::size_t slice = 0; slice < selector.size(); ++slice) {
      if (selector[slice]) next = std::copy_n(x.data() + (block * around.extent + slice) * bytes, bytes, next);
    }
  }
  return std::ranges::count(selector, true);
}

}  // namespace requant::kernels::inline REQUANT_TARGET
