// Operators that read or write the elements that indices pick.
#pragma once

#include <requant/ops/indexing/gather.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using indexing_family = family<gather, gather_elements, gather_nd>;

}  // namespace requant::ops::inline REQUANT_TARGET
