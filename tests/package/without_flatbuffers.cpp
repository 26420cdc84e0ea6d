// Prints what the reader says of a .tflite file. tests/windows.sh builds it where there is no flatbuffers.
#include <array>
#include <cstdio>
#include <span>

#include <requant/formats/tflite/verified_table.hpp>

int main() {
  namespace tflite = requant::detail::tflite;
  alignas(4) constexpr std::array<char, 8> start{8, 0, 0, 0, 'T', 'F', 'L', '3'};
  try {
    tflite::reading::verified_file file(std::as_bytes(std::span(start)), tflite::tflite_format);
    tflite::reading::table::root_of(file);
  } catch (const requant::error& refusal) {
    std::puts(refusal.what());
  }
}
