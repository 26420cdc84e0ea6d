// A function for each reader, which uses whatever it can read of any bytes. It may throw `requant::error`, and nothing
// else.
#pragma once

#include <cstddef>
#include <span>

#include <requant/core/limits.hpp>

namespace requant::fuzz {

using input = std::span<const std::byte>;

/// Low enough that no input takes long.
inline constexpr resource_limits small_limits{.memory_bytes = 1 << 20, .loop_trips = 64};

void onnx(input bytes);
void tflite(input bytes);
void circle(input bytes);
void rq(input bytes);
void compass(input bytes);  ///< the text, a null byte, and the constants
void npy(input bytes);
void npz(input bytes);
void pickle(input bytes);
void statistics(input bytes);
void scoping(input bytes);

}  // namespace requant::fuzz
