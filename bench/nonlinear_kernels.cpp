// Tables, softmax, normalisation and division, on data in the first-level cache.
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <requant/kernels/divide.hpp>
#include <requant/kernels/float_normalise.hpp>
#include <requant/kernels/float_softmax.hpp>
#include <requant/kernels/lookup.hpp>
#include <requant/kernels/normalise.hpp>
#include <requant/kernels/softmax.hpp>
#include <requant/quant/math.hpp>
#include <requant/quant/table.hpp>

#include "harness.hpp"

namespace requant::bench {
namespace {

using s8 = qint<8>;
using u8 = quint<8>;
using s16 = qint<16>;
using u16 = quint<16>;

/// The codes of `Q` spread over a range of `width`.
template <class Q>
constexpr affine spanning(float width) {
  return {width / (1 << Q::bits)};
}

/// The benchmarks of one architecture.
template <class Arch>
class nonlinear_suite {
 public:
  explicit nonlinear_suite(isa set) : runner_(to_string(set)) {}

  void add_all() const {
    add_table<u8, u8>("a8");
    add_table<s8, s16>("a8-to-16");
    add_table<s16, s8>("a16-to-8");
    add_table<s16, s16>("a16");
    for (const std::size_t length : {128, 197, 1000}) {
      add_softmax<u8, u8>("a8", length);
    }
    add_softmax<s16, u8>("a16-to-8", 128);
    add_softmax<s16, u16>("a16", 128);
    add_normalise<s16, s8>({"layer-norm", "384", "a16-to-8", runner_}, {.channels = 384});
    add_normalise<s8, s8>({"group-norm", "196x64-8", "a8", runner_}, {.channels = 64, .positions = 196, .groups = 8});
    add_quotients();
    add_floats();
  }

 private:
  title flat(std::string_view kernel, std::string_view types) const { return {kernel, "flat", types, runner_}; }

  template <class In, class Out>
  void add_table(std::string_view types) const {
    const lookup_table<In, Out> table(math::gelu, spanning<In>(16), spanning<Out>(16));
    add_rows<storage_t<In>, storage_t<Out>>(
        flat("table", types), 1, [=](auto x, auto y) { kernels::lookup<In, Out, Arch>(x, table.view(), y); });
  }

  template <class In, class Out>
  void add_softmax(std::string_view types, std::size_t length) const {
    const kernels::softmax<In, Out, Arch> kernel(length, spanning<In>(24).scale, spanning<Out>(1));
    add_rows<storage_t<In>, storage_t<Out>>({"softmax", std::to_string(length), types, runner_}, length, kernel);
  }

  template <class In, class Out>
  void add_normalise(const title& name, const normalisation_shape& shape) const {
    using normalise = kernels::normalise<In, Out, Arch>;
    const std::vector<float> weights(shape.channels, 0.5F);
    const auto storage = std::make_shared<std::vector<std::int32_t>>(normalise::storage_size(shape));
    const normalise kernel(shape, spanning<In>(40), spanning<Out>(8), weights, weights, *storage);
    add_rows<storage_t<In>, storage_t<Out>>(name, shape.item_size(),
                                            [kernel, storage](auto x, auto y) { kernel(x, y); });
  }

  void add_quotients() const {
    const multiplier scale = multiplier::nearest(255);
    add_rows<std::int16_t, std::int16_t>(flat("divide", "a16"), 1, [=](auto x, auto y) {
      kernels::divide<s16, s16, s16, Arch>(x, 0, x, 9, scale, 0, y);
    });
    add_rows<std::uint16_t, std::uint16_t>(flat("square-root", "a16"), 1, [=](auto x, auto y) {
      kernels::square_root<u16, u16, Arch>(x, 0, scale, 0, y);
    });
  }

  void add_floats() const {
    add_rows<float, float>({"softmax", "128", "float", runner_}, 128,
                           [](auto x, auto y) { kernels::float_softmax<Arch>(x, 128, y); });
    const std::vector<float> weights(384, 0.5F);
    add_rows<float, float>({"layer-norm", "384", "float", runner_}, 384, [=](auto x, auto y) {
      kernels::float_normalise<Arch>({.channels = 384}, x, weights, weights, y);
    });
  }

  std::string_view runner_;
};

[[maybe_unused]] const bool added_nonlinear_kernels = [] {
  for (const isa set : compiled_isas) {
    detail::visit_isa(set, [set]<class Arch>(Arch) { nonlinear_suite<Arch>(set).add_all(); });
  }
  return true;
}();

}  // namespace
}  // namespace requant::bench
