// Conversions, sums, products and pooling.
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <requant/kernels/add.hpp>
#include <requant/kernels/multiply.hpp>
#include <requant/kernels/pooling.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/kernels/requantize.hpp>

#include "harness.hpp"

namespace requant::bench {
namespace {

/// The benchmarks of one architecture.
template <class Arch>
class elementwise_suite {
 public:
  explicit elementwise_suite(isa set) : runner_(to_string(set)) {}

  void add_all() const {
    add_requantize<arithmetic::exact>("a8");
    add_requantize<arithmetic::tflite>("a8-tflite");
    add_requantize<arithmetic::onnx>("a8-onnx");
    add_requantize<arithmetic::compass>("a8-compass");
    add_conversions();
    add_sum<bytes>("a8", arithmetic_kind::exact);
    add_sum<qint<8>>("a8-signed", arithmetic_kind::exact);
    add_sum<qint<8>>("a8-tflite", arithmetic_kind::tflite);
    add_sum<qint<16>>("a16", arithmetic_kind::exact);
    add_product<bytes>("a8");
    add_product<qint<16>>("a16");
    add_pools();
  }

 private:
  using bytes = quint<8>;

  template <class Arithmetic>
  void add_requantize(std::string_view types) const {
    const multiplier scale = Arithmetic::from_ratio(1e-7);
    add_rows<std::int32_t, std::uint8_t>({"requantize", "flat", types, runner_}, 1, [scale](auto x, auto y) {
      kernels::requantize<bytes, Arithmetic, Arch>(x, scale, 128, y);
    });
  }

  void add_conversions() const {
    add_rows<float, std::uint8_t>({"quantize", "flat", "a8", runner_}, 1,
                                  [](auto x, auto y) { kernels::quantize<bytes, Arch>(x, {0.07F, 3}, y); });
    add_rows<std::uint8_t, float>({"dequantize", "flat", "a8", runner_}, 1,
                                  [](auto x, auto y) { kernels::dequantize<bytes, Arch>(x, {0.07F, 3}, y); });
  }

  template <class Q>
  void add_sum(std::string_view types, arithmetic_kind kind) const {
    const addition how({{0.02F, 0}, Q::codes}, {{0.03F, 0}, Q::codes}, {{0.045F, 0}, Q::codes}, kind);
    const auto other = random_elements<storage_t<Q>>(cached_elements, 2);
    add_rows<storage_t<Q>, storage_t<Q>>(
        {"add", "flat", types, runner_}, 1, [=](auto x, auto y) { kernels::add<Q, Q, Q, Arch>(x, other, how, y); },
        3 * sizeof(storage_t<Q>));
  }

  template <class Q>
  void add_product(std::string_view types) const {
    const multiplication how({{0.02F, 0}, Q::codes}, {{0.004F, 0}, Q::codes}, {{0.02F, 0}, Q::codes});
    const auto other = random_elements<storage_t<Q>>(cached_elements, 2);
    add_rows<storage_t<Q>, storage_t<Q>>(
        {"multiply", "flat", types, runner_}, 1,
        [=](auto x, auto y) { kernels::multiply<Q, Q, Q, Arch>(x, other, how, y); }, 3 * sizeof(storage_t<Q>));
  }

  static constexpr double bytes_for_each_input(const pooling_shape& pool) {
    return 1 + static_cast<double>(pool.output_size()) / static_cast<double>(pool.input_size());
  }

  /// These count input elements.
  void add_pools() const {
    static constexpr auto axis = window_axis::sliding(32, 3, 2, 1, 1);
    static constexpr pooling_shape local{1, {.height = axis, .width = axis}, 64};
    add_rows<std::uint8_t, std::uint8_t>(
        {"max-pool", "3x3s2-32x32x64", "a8", runner_}, local.input_size(),
        [scratch = std::vector<std::uint8_t>(local.scratch_size())](auto x, auto y) mutable {
          kernels::max_pool<bytes, Arch>(local, x, y.first(local.output_size()), scratch);
        },
        bytes_for_each_input(local));

    static constexpr auto global = pooling_shape::global(1, 49, 1280);
    static constexpr averaging how({{0.02F, 0}, bytes::codes}, {{0.01F, 0}, bytes::codes});
    add_rows<std::uint8_t, std::uint8_t>(
        {"global-average", "7x7x1280", "a8", runner_}, global.input_size(),
        [scratch = std::vector<std::int32_t>(global.scratch_size())](auto x, auto y) mutable {
          kernels::average_pool<bytes, bytes, Arch>(global, x, how, y.first(global.output_size()), scratch);
        },
        bytes_for_each_input(global));
  }

  std::string_view runner_;
};

[[maybe_unused]] const bool added_elementwise_kernels = [] {
  for (const isa set : compiled_isas) {
    detail::visit_isa(set, [set]<class Arch>(Arch) { elementwise_suite<Arch>(set).add_all(); });
  }
  return true;
}();

}  // namespace
}  // namespace requant::bench
