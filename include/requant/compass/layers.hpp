// Quantizing so that a model computes what Compass will.
#pragma once

#include <requant/core/config.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant {

/// `options`, with which `quantize` puts Compass's own integer layer in the place of each node that Compass would round
/// in another way, and measures the model with it. `write_compass` refuses such a node. It has an effect only under the
/// arithmetic `compass`, and only if every sample has the shapes of a batch of one, which then become fixed. Recurrent
/// layers are spelt out step by step, so set the arithmetic first.
REQUANT_API quantize_options with_compass_layers(quantize_options options);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/layers.ipp>
#endif
