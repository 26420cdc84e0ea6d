// Operators for integer models whose files state each step of their arithmetic.
#pragma once

#include <string>
#include <string_view>

#include <requant/graph/attributes.hpp>
#include <requant/graph/family.hpp>

namespace requant::ops {

/// How many bits a plain integer needs beside its sign: 0 for 0 and -1, and 8 for 255 and -256.
struct bit_length {
  static constexpr std::string_view name = "BitLength";
};

/// Runs its one body, which spells the layer's arithmetic out. The attributes hold the layer as Compass IR, so that it
/// can be written as it was read; they play no part in a run.
struct compass_layer {
  static constexpr std::string_view name = "CompassLayer";

  std::string text;
  shared_tensor constants;

  void fields(auto& visit) {
    visit("text", text);
    visit("constants", constants);
  }
};

/// y = x / 2^shift for plain integers that broadcast, ties to even.
struct rounding_shift {
  static constexpr std::string_view name = "RoundingShift";
};

using stated_family = family<bit_length, compass_layer, rounding_shift>;

}  // namespace requant::ops
