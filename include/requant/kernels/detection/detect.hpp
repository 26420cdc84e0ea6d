// Running a stage of a detector, one image at a time, on real numbers: `fixed_real` for codes, and else double.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/detection/selection.hpp>

namespace requant {

/// The operands of a stage, in its operator's order. Each is among the reals or among the integers.
template <class Real>
struct detector_operands {
  static constexpr std::size_t most_inputs = 10;
  static constexpr std::size_t most_outputs = 5;

  std::size_t images = 1;
  std::array<std::span<const Real>, most_inputs> real_inputs{};
  std::array<std::span<const std::int64_t>, most_inputs> integer_inputs{};
  std::array<std::span<Real>, most_outputs> real_outputs{};
  std::array<std::span<std::int64_t>, most_outputs> integer_outputs{};
};

/// The working memory of a stage.
template <class Real>
struct detector_room {
  std::size_t candidates = 0;
  std::size_t reals = 0;
  std::size_t integers = 0;

  constexpr std::size_t bytes() const noexcept {
    return candidates * sizeof(detail::candidate<Real>) + reals * sizeof(Real) + integers * sizeof(std::int64_t);
  }
};

/// What is wrong with a list of detections.
struct bad_list : bad_number {
  enum class part : std::uint8_t { groups, count, groups_of_output, index };

  part where = part::groups;
};

using list_fault = std::optional<bad_list>;

/// The reverse of `steps_to_real`.
class real_to_steps {
 public:
  constexpr explicit real_to_steps(const affine& map) noexcept
      : encode_(multiplier::nearest(1.0 / map.scale), rounding::ties_up) {}

  constexpr std::int32_t operator()(fixed_real number) const noexcept {
    return encode_(number.raw, fixed_real::fraction_bits);
  }

 private:
  detail::total_rescaler encode_;
};

namespace detail {

/// One image's part of each operand, and the working memory. The outputs are all zeros at first.
template <class Real>
struct image_frame {
  const detector_operands<Real>& all;
  std::size_t image;
  candidates<Real> room;
  std::span<Real> spare_reals;
  std::span<std::int64_t> spare_integers;

  std::span<const Real> input(std::size_t index) const noexcept { return part_of(all.real_inputs[index]); }
  std::span<Real> output(std::size_t index) const noexcept { return part_of(all.real_outputs[index]); }

  /// The `count` elements of an input that all the images may share.
  std::span<const Real> input(std::size_t index, std::size_t count) const noexcept {
    return all.real_inputs[index].size() == count ? all.real_inputs[index] : input(index);
  }

  std::span<const std::int64_t> integer_input(std::size_t index) const noexcept {
    return part_of(all.integer_inputs[index]);
  }
  std::span<std::int64_t> integer_output(std::size_t index) const noexcept {
    return part_of(all.integer_outputs[index]);
  }

 private:
  template <class T>
  std::span<T> part_of(std::span<T> whole) const noexcept {
    const std::size_t size = whole.size() / all.images;
    return whole.subspan(image * size, size);
  }
};

/// Takes `count` objects from the front of `bytes`.
template <class T>
std::span<T> take_front(std::span<std::byte>& bytes, std::size_t count) noexcept {
  const std::span<T> taken(reinterpret_cast<T*>(bytes.data()), count);
  bytes = bytes.subspan(taken.size_bytes());
  return taken;
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// `stage` is one of `requant::detectors`. `scratch` has `stage.room().bytes()`, and is aligned to 8 bytes.
template <class Stage, class Real>
[[nodiscard]] list_fault detect(const Stage& stage, const detector_operands<Real>& operands,
                                std::span<std::byte> scratch) noexcept {
  const detector_room<Real> room = stage.room();
  REQUANT_ASSERT(scratch.size() >= room.bytes());
  for (std::size_t index = 0; index < operands.most_outputs; ++index) {
    std::ranges::fill(operands.real_outputs[index], Real{});
    std::ranges::fill(operands.integer_outputs[index], 0);
  }
  const std::span candidates = detail::take_front<detail::candidate<Real>>(scratch, room.candidates);
  const std::span reals = detail::take_front<Real>(scratch, room.reals);
  const std::span integers = detail::take_front<std::int64_t>(scratch, room.integers);
  for (std::size_t image = 0; image < operands.images; ++image) {
    if (const list_fault fault = stage({operands, image, candidates, reals, integers})) return fault;
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
