// Compares a generated model with what the interpreter recorded. It is built as the model is: without exceptions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

namespace requant::test {

/// One parameter of a model's `run`. An output has the recorded elements beside it.
template <class Span>
struct port {
  using element = std::remove_const_t<typename Span::element_type>;
  static constexpr bool is_input = std::is_const_v<typename Span::element_type>;

  std::array<element, Span::extent> recorded{};
  std::array<element, Span::extent> computed{};

  bool read(std::FILE* file) {
    return std::fread(recorded.data(), sizeof(element), Span::extent, file) == Span::extent;
  }
  Span argument() { return is_input ? recorded : computed; }

  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): floats too must have the same bits
  bool agrees() const { return is_input || std::memcmp(recorded.data(), computed.data(), sizeof recorded) == 0; }
};

/// Runs all the samples in `path`, resets the model, and runs them again. Prints the result and returns 0 if all agree.
template <class... Parameters, class Arena>
int replay(const char* path, void (*run)(Parameters...) noexcept, void (*reset)(Arena&) noexcept, Arena& memory) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    static std::tuple<port<std::tuple_element_t<Index, std::tuple<Parameters...>>>...> ports;
    std::FILE* file = std::fopen(path, "rb");
    int runs = 0;
    int differing = 0;
    for (int pass = 0; pass < 2 && file != nullptr; ++pass) {
      for (; (std::get<Index>(ports).read(file) && ...); ++runs) {
        run(std::get<Index>(ports).argument()..., memory);
        differing += (std::get<Index>(ports).agrees() && ...) ? 0 : 1;
      }
      reset(memory);
      std::fseek(file, 0, SEEK_SET);
    }
    if (file != nullptr) std::fclose(file);
    std::printf("%s: %d of %d runs differ from the interpreter\n", path, differing, runs);
    return runs > 0 && differing == 0 ? 0 : 1;
  }(std::make_index_sequence<sizeof...(Parameters) - 1>{});
}

}  // namespace requant::test
