// Softmax and normalisation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/dtype.hpp>
#include <requant/kernels/normalisation_shape.hpp>
#include <requant/kernels/softmax_rows.hpp>
#include <requant/kernels/table/section.hpp>
#include <requant/quant/encoding.hpp>

namespace requant::detail {

/// Codes as they are stored.
struct stored_encoding : encoding {
  dtype type;
};

struct softmax_kernel {
  kernel_state state;
  void (*run)(const kernel_state&, const softmax_rows&) noexcept;

  void operator()(const softmax_rows& rows) const noexcept { run(state, rows); }
};

struct softmax_kernels {
  softmax_kernel (*softmax)(std::size_t length, const stored_encoding& x, const stored_encoding& y) noexcept;
  softmax_kernel (*log_softmax)(std::size_t length, const stored_encoding& x, const stored_encoding& y) noexcept;
  /// The mask, if there is one, holds floats to add or else booleans.
  void (*float_softmax)(const softmax_rows&, std::size_t length, bool adds_mask) noexcept;
  void (*float_log_softmax)(std::span<const float> x, std::size_t length, std::span<float> y) noexcept;
};

/// An `integer_normalisation`.
struct normalisation_kernel {
  kernel_state state;
  bool is_representable;
  void (*run)(const kernel_state&, const void* x, void* y, std::size_t items) noexcept;
};

struct normalisation_kernels {
  normalisation_kernel (*choose)(const normalisation_shape&, const stored_encoding& x, const stored_encoding& y,
                                 std::span<const float> scale, std::span<const float> bias,
                                 std::span<std::int32_t> storage) noexcept;
  float_statistics (*floats)(const normalisation_shape&, const float* x, const float* scale, const float* bias,
                             float* y) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/rows.ipp>
#endif
