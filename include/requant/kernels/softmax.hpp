// Softmax and log-softmax of rows of codes. Making a kernel derives its integer constants; calling it uses no float.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/softmax_bytes.hpp>
#include <requant/kernels/softmax_precise.hpp>
#include <requant/quant/encoding.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Chooses between the two softmaxes by the row's length and the output's width, never by the architecture.
template <class Arch>
class integer_softmax {
 public:
  constexpr integer_softmax(std::size_t length, dtype in_type, float input_scale, dtype out_type, encoding out) noexcept
      : precise_(length, input_scale, out.map.scale, {in_type}, {out_type, {out.map.zero_point, out.codes}}) {
    if (size_of(out_type) == 1 && byte_softmax_constants::suits(length, out.map.scale)) {
      constants_ = byte_softmax_constants::of(length, in_type, input_scale, out_type, out);
      to_bytes_ = size_of(in_type) == 1 ? byte_softmax<std::uint8_t, Arch> : byte_softmax<std::uint16_t, Arch>;
    }
  }

  void operator()(const softmax_rows& rows) const noexcept {
    if (to_bytes_ != nullptr) {
      to_bytes_(constants_, rows);
    } else {
      precise_(rows);
    }
  }

 private:
  precise_softmax<Arch> precise_;
  byte_softmax_constants constants_;
  void (*to_bytes_)(const byte_softmax_constants&, const softmax_rows&) noexcept = nullptr;
};

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y = e^x / sum of e^x over each row of `length` codes. The input's zero point makes no difference.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
class softmax {
 public:
  constexpr softmax(std::size_t length, float input_scale, affine out, code_range codes = Out::codes) noexcept
      : length_(length), kernel_(length, dtype_of<storage_t<In>>, input_scale, dtype_of<storage_t<Out>>, {out, codes}) {
    REQUANT_ASSERT(length > 0 && input_scale > 0 && out.scale > 0 && codes.contains(out.zero_point));
  }

  /// `keep` is empty, or one row for all, or as long as `x`. Where it is false a score is ignored and gives zero; a row
  /// that keeps nothing comes out uniform. With elements of one size, y may be x.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y,
                  std::span<const bool> keep = {}) const noexcept {
    REQUANT_ASSERT(x.size() == y.size() && x.size() % length_ == 0);
    REQUANT_ASSERT(keep.empty() || keep.size() == length_ || keep.size() == x.size());
    kernel_({x.data(), y.data(), x.size() / length_, keep.empty() ? nullptr : keep.data(),
             keep.size() == length_ ? 0 : length_});
  }

 private:
  std::size_t length_;
  detail::integer_softmax<Arch> kernel_;
};

/// y = x - ln(sum of e^x) over each row of `length` codes.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
class log_softmax {
 public:
  constexpr log_softmax(std::size_t length, float input_scale, affine out, code_range codes = Out::codes) noexcept
      : length_(length),
        kernel_(length, input_scale, out.scale, detail::block_reader<Arch>{dtype_of<storage_t<In>>, 0},
                detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {out.zero_point, codes}}) {
    REQUANT_ASSERT(length > 0 && input_scale > 0 && out.scale > 0 && codes.contains(out.zero_point));
  }

  /// With elements of one size, y may be x.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y) const noexcept {
    REQUANT_ASSERT(x.size() == y.size() && x.size() % length_ == 0);
    kernel_({x.data(), y.data(), x.size() / length_});
  }

 private:
  std::size_t length_;
  detail::precise_log_softmax<Arch> kernel_;
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
