// Layers that carry a state along a sequence.
#pragma once

#include <requant/ops/recurrent/recurrent.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using recurrent_family = family<rnn, gru, lstm>;

}  // namespace requant::ops::inline REQUANT_TARGET
