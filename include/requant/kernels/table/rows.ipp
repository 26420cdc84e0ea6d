// Fills the sections of rows.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/float_normalise.hpp>
#include <requant/kernels/float_softmax.hpp>
#include <requant/kernels/normalise.hpp>
#include <requant/kernels/softmax.hpp>
#include <requant/kernels/table/rows.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Kernel>
softmax_kernel erased_softmax(const Kernel& kernel) noexcept {
  const auto run = [](const kernel_state& state, const softmax_rows& rows) noexcept { state.as<Kernel>()(rows); };
  return {kernel_state(kernel), run};
}

template <class Arch>
constexpr void fill_section(softmax_kernels& section) noexcept {
  section.softmax = [](std::size_t length, const stored_encoding& x, const stored_encoding& y) noexcept {
    return erased_softmax(integer_softmax<Arch>(length, x.type, x.map.scale, y.type, y));
  };
  section.log_softmax = [](std::size_t length, const stored_encoding& x, const stored_encoding& y) noexcept {
    return erased_softmax(precise_log_softmax<Arch>(length, x.map.scale, y.map.scale, {x.type, x.map.zero_point},
                                                    {y.type, {y.map.zero_point, y.codes}}));
  };
  section.float_softmax = [](const softmax_rows& rows, std::size_t length, bool adds_mask) noexcept {
    for (std::size_t row = 0; row < rows.count; ++row) {
      const float* x = static_cast<const float*>(rows.x) + row * length;
      float* y = static_cast<float*>(rows.y) + row * length;
      if (rows.mask == nullptr) {
        softmax_of_floats<Arch>(x, y, length);
      } else if (adds_mask) {
        softmax_of_floats<Arch>(x, rows.mask_of<float>(row), y, length);
      } else {
        softmax_of_floats<Arch>(x, rows.mask_of<std::uint8_t>(row), y, length);
      }
    }
  };
  section.float_log_softmax = kernels::float_log_softmax<Arch>;
}

template <class Arch>
constexpr void fill_section(normalisation_kernels& section) noexcept {
  using normalisation = integer_normalisation<Arch>;
  section.choose = [](const normalisation_shape& shape, const stored_encoding& x, const stored_encoding& y, auto scale,
                      auto bias, auto storage) noexcept {
    const normalisation kernel(shape, x.map.scale, y.map.scale, scale, bias, storage, {x.type, x.map.zero_point},
                               {y.type, {y.map.zero_point, y.codes}});
    const auto run = [](const kernel_state& state, const void* from, void* to, std::size_t items) noexcept {
      state.as<normalisation>()(from, to, items);
    };
    return normalisation_kernel{kernel_state(kernel), kernel.is_representable(), run};
  };
  section.floats = normalise_floats<Arch>;
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(softmax_kernels)
REQUANT_EXPORT_SECTION(normalisation_kernels)
