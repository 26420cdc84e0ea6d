// Fills the sections of dense.hpp.
#pragma once

#include <cstddef>
#include <span>

#include <requant/kernels/dense/activation_product.hpp>
#include <requant/kernels/dense/engine.hpp>
#include <requant/kernels/table/dense.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
dense_kernel described(const dense::engine<Arch>& engine) noexcept {
  return {kernel_state(engine), engine.name(), engine.packed_bytes(), engine.scratch_bytes(), engine.tasks()};
}

template <class Arch>
constexpr void fill_section(dense_kernels& section) noexcept {
  using namespace dense;
  section.choose = [](const layer& source, const layer_bounds& bounds, const output_format& output) noexcept {
    return described(engine<Arch>(source, bounds, output));
  };
  section.with_rows = [](const dense_kernel& kernel, std::size_t rows, std::size_t threads) noexcept {
    engine<Arch> resized = kernel.state.as<engine<Arch>>();
    resized.set_rows(rows, threads);
    return described(resized);
  };
  section.pack = [](const dense_kernel& kernel, const layer& source, auto scales, std::byte* packed) noexcept {
    kernel.state.as<engine<Arch>>().pack(source, scales, packed);
  };
  section.run = [](const dense_kernel& kernel, std::size_t task, const task_memory& memory, std::byte* y,
                   auto finish) noexcept { kernel.state.as<engine<Arch>>().run(task, memory, y, finish); };
  section.run_sums = [](const dense_kernel& kernel, std::size_t task, const task_memory& memory, auto store) noexcept {
    kernel.state.as<engine<Arch>>().run_sums(task, memory, store);
  };
}

template <class Arch>
struct staged_product {
  dense::direct_product product;
  dense::output_stage<Arch> stage;
};

template <vector_architecture Arch>
struct staged_product<Arch> {
  dense::panel_product<Arch> product;
  dense::output_stage<Arch> stage;
};

template <class Arch>
constexpr void fill_section(product_kernels& section) noexcept {
  using namespace dense;
  using staged = staged_product<Arch>;
  section.choose = [](const product_operands& operands, const output_format& output) noexcept {
    const decltype(staged::product) product(operands);
    const output_stage<Arch> stage(output, operands.columns, operands.columns, product.has_wide_sums());
    return dense_kernel{.state = kernel_state(staged{product, stage}),
                        .name = vector_architecture<Arch> ? "widen" : "direct",
                        .packed_bytes = stage.packed_bytes(),
                        .scratch_bytes = product.scratch_bytes()};
  };
  section.pack = [](const dense_kernel& kernel, multiplier scale, std::byte* packed) noexcept {
    kernel.state.as<staged>().stage.pack({&scale, 1}, packed);
  };
  section.run = [](const dense_kernel& kernel, const product_task& task, const std::byte* packed,
                   std::byte* y) noexcept {
    const auto& both = kernel.state.as<staged>();
    both.product.run(task, [&](const sum_block& block) { both.stage.store(block, packed, y); });
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(dense_kernels)
REQUANT_EXPORT_SECTION(product_kernels)
