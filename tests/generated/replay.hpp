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

/// The inputs in "PATH.refused", if there is such a file, are ones that the interpreter refuses. Returns how many of
/// them `accepts` takes, and adds how many there are to `runs`.
template <class Accepts, class... Ports>
int count_accepted(const char* path, const Accepts& accepts, int& runs, Ports&... ports) {
  std::array<char, 256> name{};
  std::snprintf(name.data(), name.size(), "%s.refused", path);
  std::FILE* file = std::fopen(name.data(), "rb");
  if (file == nullptr) return 0;
  int accepted = 0;
  for (; ((!Ports::is_input || ports.read(file)) && ...); ++runs) {
    accepted += accepts() ? 1 : 0;
  }
  std::fclose(file);
  return accepted;
}

/// Runs all the samples in `path`, resets the model, and runs them again. Prints the result and returns 0 if all agree.
template <class Result, class... Parameters, class Arena>
int replay(const char* path, Result (*run)(Parameters...) noexcept, void (*reset)(Arena&) noexcept, Arena& memory) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    static std::tuple<port<std::tuple_element_t<Index, std::tuple<Parameters...>>>...> ports;
    const auto accepts = [&] {
      if constexpr (std::is_void_v<Result>) {  // as release 0.1 wrote it
        run(std::get<Index>(ports).argument()..., memory);
        return true;
      } else {
        return run(std::get<Index>(ports).argument()..., memory);
      }
    };
    std::FILE* file = std::fopen(path, "rb");
    int runs = 0;
    int differing = 0;
    for (int pass = 0; pass < 2 && file != nullptr; ++pass) {
      for (; (std::get<Index>(ports).read(file) && ...); ++runs) {
        differing += accepts() && (std::get<Index>(ports).agrees() && ...) ? 0 : 1;
      }
      reset(memory);
      std::fseek(file, 0, SEEK_SET);
    }
    if (file != nullptr) std::fclose(file);
    differing += count_accepted(path, accepts, runs, std::get<Index>(ports)...);
    std::printf("%s: %d of %d runs differ from the interpreter\n", path, differing, runs);
    return runs > 0 && differing == 0 ? 0 : 1;
  }(std::make_index_sequence<sizeof...(Parameters) - 1>{});
}

}  // namespace requant::test
