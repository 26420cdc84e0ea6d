// Integer convolutions from ResNets and MobileNetV2, named window-input-output channels.
#include "dense_layers.hpp"

namespace {

using namespace requant;
using namespace requant::bench;

constexpr named_layer layers[] = {
    {"3x3-56x56x64-64", image_layer(56, 3, 1, 64, 64)},     {"3x3-14x14x256-256", image_layer(14, 3, 1, 256, 256)},
    {"3x3-7x7x512-512", image_layer(7, 3, 1, 512, 512)},    {"3x3-32x32x16-16", image_layer(32, 3, 1, 16, 16)},
    {"3x3s2-56x56x64-128", image_layer(56, 3, 2, 64, 128)}, {"3x3s2-224x224x3-32", image_layer(224, 3, 2, 3, 32)},
    {"7x7s2-224x224x3-64", image_layer(224, 7, 2, 3, 64)},
};

[[maybe_unused]] const bool registered = add_every_width("convolution", layers);

}  // namespace
