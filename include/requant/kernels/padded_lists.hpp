// Lists whose length depends on their data, padded to a fixed one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/bad_number.hpp>
#include <requant/kernels/ranking.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// x[i], counts[i] times, and then zeros.
REQUANT_LAZY [[nodiscard]] kernel_fault repeat(std::span<const std::int64_t> x, std::span<const std::int64_t> counts,
                                               std::span<std::int64_t> y) noexcept {
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] < 0 || counts[i] > std::ssize(y)) return bad_number{counts[i], std::ssize(y)};
    const auto count = static_cast<std::size_t>(counts[i]);
    std::ranges::fill(y.first(count), x[i]);
    y = y.subspan(count);
  }
  std::ranges::fill(y, 0);
  return {};
}

/// The coordinates of the elements that are not `zero`, as rows. If there is room, a row of `marker` and zeros follow.
template <class T>
void non_zero_rows(std::span<const std::int64_t> extents, std::span<const T> x, T zero, std::int64_t marker,
                   std::span<std::int64_t> y) noexcept {
  std::ranges::fill(y, 0);
  for (std::size_t position = 0; position < x.size(); ++position) {
    if (x[position] == zero) continue;
    auto rest = static_cast<std::int64_t>(position);
    for (std::size_t axis = extents.size(); axis-- > 0; rest /= extents[axis]) {
      y[axis] = rest % extents[axis];
    }
    y = y.subspan(extents.size());
  }
  if (!y.empty()) std::ranges::fill(y.first(extents.size()), marker);
}

/// From scores of the shape [samples, steps, classes] to a row of labels for each sample: the best class of each step,
/// without repeats if `merges`, and without the last class, the blank. A length that is not positive means all steps.
/// The end of each row stays as it is.
template <class T>
[[nodiscard]] kernel_fault ctc_greedy_decode(const line_shape& shape, bool merges, std::span<const T> scores,
                                             std::span<const std::int64_t> lengths,
                                             std::span<std::int64_t> labels) noexcept {
  const std::size_t room = labels.size() / shape.outer;
  const std::size_t blank = shape.inner - 1;
  for (std::size_t sample = 0; sample < shape.outer; ++sample) {
    const bool is_cut = lengths[sample] > 0 && std::cmp_less(lengths[sample], shape.extent);
    const std::size_t steps = is_cut ? static_cast<std::size_t>(lengths[sample]) : shape.extent;
    std::size_t count = 0;
    std::size_t previous = blank;
    for (std::size_t time = 0; time < steps; ++time) {
      const detail::line classes(scores, {.extent = shape.inner}, sample * shape.extent + time);
      const std::size_t best = detail::position_of_best(classes, shape.inner, true, false);
      const bool is_repeat = std::exchange(previous, best) == best;
      if (best == blank || (merges && is_repeat)) continue;
      if (count == room) return bad_number{static_cast<std::int64_t>(count + 1), static_cast<std::int64_t>(room)};
      labels[sample * room + count++] = static_cast<std::int64_t>(best);
    }
  }
  return {};
}

/// Makes each run of equal labels one, in the first lengths[b] of each row b of `steps`. A label has `width` bytes. A
/// row of y is cut, or its end stays as it is. Either y or `counts` may be empty.
REQUANT_LAZY void collapse_repeated(std::size_t steps, std::span<const std::int64_t> lengths, std::size_t width,
                                    std::span<const std::byte> x, std::span<std::byte> y,
                                    std::span<std::int64_t> counts) noexcept {
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    const std::size_t room = y.size() / width / lengths.size();
    const auto label = [&](std::size_t time) { return x.subspan((row * steps + time) * width, width); };
    std::size_t count = 0;
    for (std::size_t time = 0; time < steps && std::cmp_less(time, lengths[row]); ++time) {
      if (time > 0 && std::ranges::equal(label(time), label(time - 1))) continue;
      if (count < room) std::ranges::copy(label(time), &y[(row * room + count) * width]);
      ++count;
    }
    if (!counts.empty()) counts[row] = static_cast<std::int64_t>(count);
  }
}

/// Each row of `labels`, and position among the candidates, at which a label is a candidate. The lists are padded with
/// zeros, or cut. Returns how many they hold.
REQUANT_LAZY std::int64_t accidental_hits(std::int64_t row_length, std::span<const std::int64_t> labels,
                                          std::span<const std::int64_t> candidates, std::span<std::int64_t> rows,
                                          std::span<std::int64_t> positions) noexcept {
  std::ranges::fill(rows, 0);
  std::ranges::fill(positions, 0);
  std::size_t count = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    for (std::size_t j = 0; j < candidates.size() && count < rows.size(); ++j) {
      if (labels[i] != candidates[j]) continue;
      rows[count] = static_cast<std::int64_t>(i) / row_length;
      positions[count++] = static_cast<std::int64_t>(j);
    }
  }
  return static_cast<std::int64_t>(count);
}

}  // namespace requant::kernels::inline REQUANT_TARGET
