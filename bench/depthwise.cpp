// Integer depthwise convolutions, named window-input.
#include "dense_layers.hpp"

namespace {

using namespace requant;
using namespace requant::bench;

constexpr named_layer layers[] = {
    {"3x3-112x112x32", image_layer(112, 3, 1, 32, 32, 32)},  {"3x3-14x14x576", image_layer(14, 3, 1, 576, 576, 576)},
    {"3x3-48x48x8", image_layer(48, 3, 1, 8, 8, 8)},         {"3x3s2-112x112x96", image_layer(112, 3, 2, 96, 96, 96)},
    {"5x5-28x28x120", image_layer(28, 5, 1, 120, 120, 120)}, {"5x5s2-56x56x72", image_layer(56, 5, 2, 72, 72, 72)},
};

[[maybe_unused]] const bool registered = add_every_width("depthwise", layers);

}  // namespace
