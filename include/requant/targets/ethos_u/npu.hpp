// The members of Arm's Ethos-U family.
#pragma once

#include <cstdint>

namespace requant {

/// Vela has the same rules for the first two.
enum class ethos_u_npu : std::uint8_t { u55 = 55, u65 = 65, u85 = 85 };

}  // namespace requant
