// A kernel and an output stage for one layer. Types are known only at run time, so it is compiled once for each
// architecture.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>

#include <requant/kernels/dense/choice.hpp>
#include <requant/kernels/dense/direct.hpp>
#include <requant/kernels/dense/output_stage.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The kernels of an architecture.
template <class Arch>
struct kernel_variant {
  using type = std::variant<direct_kernel>;
};

template <vector_architecture Arch>
struct kernel_variant<Arch> {
  static constexpr bool splits = Arch::byte_products == byte_product_kind::int16_pairs;
  static constexpr bool multiplies_bytes = Arch::byte_products != byte_product_kind::none;

  template <class... Extra>
  using with = std::variant<direct_kernel, depthwise_kernel<Arch>, panel_kernel<Arch>, winograd_kernel<2, Arch>,
                            winograd_kernel<4, Arch>, Extra...>;
  using type = std::conditional_t<splits, with<block_kernel<Arch>, split_kernel<Arch>>,
                                  std::conditional_t<multiplies_bytes, with<block_kernel<Arch>>, with<>>>;
};

/// What every kernel says of itself. One visit gathers it all, since each visit is slow to compile.
struct kernel_facts {
  std::string_view name;
  std::size_t packed_bytes;
  std::size_t scratch_bytes;
  std::size_t tasks;
  std::size_t group_columns;
  bool has_wide_sums;
};

/// It holds no pointer, and nor does packed memory. Scratch starts on a cache line; packed memory is fastest if it
/// does.
template <architecture Arch>
class engine {
 public:
  engine(const layer& source, const output_format& output) noexcept
      : engine(source, layer_bounds::of(source), output) {}

  engine(const layer& source, const layer_bounds& bounds, const output_format& output) noexcept
      : engine(source, bounds, output, choose_method<Arch>(source, bounds)) {}

  /// With a method that `method_survey` offers for this layer.
  engine(const layer& source, const layer_bounds& bounds, const output_format& output, const method& chosen) noexcept
      : kernel_(checked_kernel(source, bounds, chosen)),
        stage_(output, source.shape.output_channels, facts().group_columns, facts().has_wide_sums) {}

  std::string_view name() const noexcept { return facts().name; }
  std::size_t packed_bytes() const noexcept { return stage_.packed_bytes() + facts().packed_bytes; }
  std::size_t scratch_bytes() const noexcept { return facts().scratch_bytes; }
  std::size_t tasks() const noexcept { return facts().tasks; }

  /// Makes a matrix product that is not depthwise take another count of rows and of threads, with the same packed
  /// memory.
  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    std::visit(
        [=](auto& kernel) {
          if constexpr (requires { kernel.set_rows(rows, threads); }) kernel.set_rows(rows, threads);
        },
        kernel_);
  }

  /// `source` is the layer that the engine was made for.
  void pack(const layer& source, std::span<const multiplier> scales, std::byte* packed) const noexcept {
    std::memset(packed, 0, packed_bytes());
    stage_.pack(scales, packed);
    std::visit([&](const auto& kernel) { kernel.pack(source, packed + stage_.packed_bytes()); }, kernel_);
  }

  /// Writes one task's part of `y`, and tells `finish` which that is.
  void run(std::size_t task, const task_memory& memory, std::byte* y,
           function_ref<void(const output_region&)> finish) const noexcept {
    const auto store = [&](const sum_block& block) { stage_.store(block, memory.packed, y); };
    run_kernel(task, memory, {store, finish});
  }

  /// Hands one task's sums to `store` as they are, for a caller with an output stage of its own.
  void run_sums(std::size_t task, const task_memory& memory,
                function_ref<void(const sum_block&)> store) const noexcept {
    const auto finish = [](const output_region&) {};
    run_kernel(task, memory, {store, finish});
  }

 private:
  using any_kernel = typename kernel_variant<Arch>::type;

  kernel_facts facts() const noexcept { return facts_of(kernel_); }

  static kernel_facts facts_of(const any_kernel& any) noexcept {
    const auto describe = [](const auto& kernel) {
      return kernel_facts{kernel.name(),  kernel.packed_bytes(),  kernel.scratch_bytes(),
                          kernel.tasks(), kernel.group_columns(), kernel.has_wide_sums()};
    };
    return std::visit(describe, any);
  }

  void run_kernel(std::size_t task, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_memory kernel_memory{memory.x, memory.packed + stage_.packed_bytes(), memory.scratch};
    std::visit([&](const auto& kernel) { kernel.run(task, kernel_memory, consumer); }, kernel_);
  }

  static any_kernel make_kernel(const layer& source, const layer_bounds& bounds, const method& chosen) noexcept {
    if constexpr (vector_architecture<Arch>) {
      if (chosen.kind == kernel_kind::depthwise) return depthwise_kernel<Arch>(source, bounds);
      if (chosen.kind == kernel_kind::panel) return panel_kernel<Arch>(source, bounds, chosen.run_length);
      if (chosen.kind == kernel_kind::winograd_2) return winograd_kernel<2, Arch>(source, bounds);
      if (chosen.kind == kernel_kind::winograd_4) return winograd_kernel<4, Arch>(source, bounds);
      if constexpr (kernel_variant<Arch>::multiplies_bytes) {
        if (chosen.kind == kernel_kind::blocks) return block_kernel<Arch>(source, bounds);
      }
      if constexpr (kernel_variant<Arch>::splits) {
        if (chosen.kind == kernel_kind::split) return split_kernel<Arch>(source, chosen.run_length);
      }
    }
    return direct_kernel(source, bounds);
  }

  /// A vast stride or dilation could stage more than 32-bit offsets reach; the direct kernel stages nothing.
  static any_kernel checked_kernel(const layer& source, const layer_bounds& bounds, const method& chosen) noexcept {
    constexpr std::size_t most_scratch = std::size_t{1} << 28;
    const any_kernel wanted = make_kernel(source, bounds, chosen);
    return facts_of(wanted).scratch_bytes <= most_scratch ? wanted : direct_kernel(source, bounds);
  }

  any_kernel kernel_;
  output_stage<Arch> stage_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
