// Operators reach kernels through a table of function pointers for each instruction set. It is in sections, so that a
// header-only program compiles only those that it asks for.
//
// A section is a struct in a header of this folder, which needs no xsimd. The .ipp beside that header defines
// `fill_section<Arch>` for it. No entry allocates, throws or has global state, so the compiled library can seal each
// set's code off from the rest of the program.
#pragma once

#include <cstddef>
#include <new>
#include <type_traits>

#include <requant/core/config.hpp>
#include <requant/core/isa.hpp>

namespace requant::detail {

/// The section of `set`, which is `best` or one of `available_isas()`.
template <class Section>
const Section& kernels_for(isa set) noexcept;

template <class Section, class Arch>
constexpr Section filled_section() noexcept {
  Section section{};
  fill_section<Arch>(section);
  return section;
}

/// Holds a kernel object, whose type only the section that made it knows.
class kernel_state {
 public:
  template <class Kernel>
  explicit kernel_state(const Kernel& kernel) noexcept {
    static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= capacity && alignof(Kernel) <= alignment);
    ::new (static_cast<void*>(bytes_)) Kernel(kernel);
  }

  template <class Kernel>
  const Kernel& as() const noexcept {
    return *std::launder(reinterpret_cast<const Kernel*>(bytes_));
  }

 private:
  static constexpr std::size_t capacity = 1024;
  static constexpr std::size_t alignment = alignof(std::max_align_t);

  alignas(alignment) std::byte bytes_[capacity]{};
};

}  // namespace requant::detail

/// Follows the `fill_section` of a section. A program's one file of definitions has it for all the others.
#ifdef REQUANT_IMPLEMENTATION
#define REQUANT_EXPORT_SECTION(Section) \
  template const requant::detail::Section& requant::detail::kernels_for(requant::isa) noexcept;
#else
#define REQUANT_EXPORT_SECTION(Section)
#endif

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/section.ipp>
#endif
