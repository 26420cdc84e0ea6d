// Signal processing.
#pragma once

#include <requant/ops/signal/matrices.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using signal_family = family<dft_matrix, mel_weight_matrix>;

}  // namespace requant::ops::inline REQUANT_TARGET
