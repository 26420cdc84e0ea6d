// Chooses among the sets' tables when one is first needed. This takes the place of section.ipp and isas.ipp.
#include <array>
#include <cstddef>
#include <span>

#include <requant/runtime/isas.hpp>

#include "kernel_table.hpp"

#define REQUANT_BUILT_SET(name, base) extern "C" const requant::detail::kernel_table requant_kernels_##name;
#include "built_sets.inc"
#undef REQUANT_BUILT_SET

namespace requant {
namespace detail {
namespace {

struct built_set {
  isa name;
  const kernel_table* own;
  const kernel_table* base;  ///< has the kernels that use no dot products

  kernel_table whole() const noexcept {
    kernel_table table = *base;
    static_cast<dense_kernels&>(table) = *own;
    static_cast<product_kernels&>(table) = *own;
    return table;
  }
};

/// Fastest first.
constexpr std::array built_sets{
#define REQUANT_BUILT_SET(name, base) built_set{isa::name, &requant_kernels_##name, &requant_kernels_##base},
#include "built_sets.inc"
#undef REQUANT_BUILT_SET
};

class usable_sets {
 public:
  usable_sets() {
    tables_.fill(requant_kernels_scalar);
    for (const built_set& built : built_sets) {
      const isa name = built.name;
      const kernel_table table = built.whole();
      if (name != isa::scalar && !(cpu_can_run(name) && gives_known_answers(table, requant_kernels_scalar))) continue;
      if (count_ == 0) tables_[static_cast<std::size_t>(isa::best)] = table;
      tables_[static_cast<std::size_t>(name)] = table;
      names_[count_++] = name;
    }
  }

  std::span<const isa> names() const noexcept { return {names_.data(), count_}; }
  const kernel_table& table_of(isa set) const noexcept { return tables_[static_cast<std::size_t>(set)]; }

 private:
  std::array<isa, built_sets.size()> names_{};
  std::size_t count_ = 0;
  std::array<kernel_table, isa_names.size()> tables_{};
};

const usable_sets& usable() {
  static const usable_sets sets;
  return sets;
}

}  // namespace

template <class Section>
const Section& kernels_for(isa set) noexcept {
  return usable().table_of(set);
}

template const copy_kernels& kernels_for(isa) noexcept;
template const repeat_kernels& kernels_for(isa) noexcept;
template const nan_kernels& kernels_for(isa) noexcept;
template const quantize_kernels& kernels_for(isa) noexcept;
template const dequantize_kernels& kernels_for(isa) noexcept;
template const requantize_kernels& kernels_for(isa) noexcept;
template const lookup_kernels& kernels_for(isa) noexcept;
template const dense_kernels& kernels_for(isa) noexcept;
template const product_kernels& kernels_for(isa) noexcept;
template const binary_kernels& kernels_for(isa) noexcept;
template const float_binary_kernels& kernels_for(isa) noexcept;
template const activation_kernels& kernels_for(isa) noexcept;
template const comparison_kernels& kernels_for(isa) noexcept;
template const float_dense_kernels& kernels_for(isa) noexcept;
template const gate_kernels& kernels_for(isa) noexcept;
template const max_pool_kernels& kernels_for(isa) noexcept;
template const average_kernels& kernels_for(isa) noexcept;
template const resize_kernels& kernels_for(isa) noexcept;
template const softmax_kernels& kernels_for(isa) noexcept;
template const normalisation_kernels& kernels_for(isa) noexcept;
template const statistics_kernels& kernels_for(isa) noexcept;
template const vector_kernels& kernels_for(isa) noexcept;
template const wide_kernels& kernels_for(isa) noexcept;

}  // namespace detail

std::span<const isa> available_isas() { return detail::usable().names(); }

}  // namespace requant
