// Integer matrix products with constant weights, named rows x depth x columns.
#include "dense_layers.hpp"

namespace {

using namespace requant;
using namespace requant::bench;

constexpr named_layer layers[] = {
    {"256x256x256", convolution_shape::matrix_product(256, 256, 256)},
    {"1024x1024x1024", convolution_shape::matrix_product(1024, 1024, 1024)},
    {"128x384x1536", convolution_shape::matrix_product(128, 384, 1536)},
    {"784x128x512", convolution_shape::matrix_product(784, 128, 512)},
    {"12544x16x96", convolution_shape::matrix_product(12544, 16, 96)},
    {"1x2048x2048", convolution_shape::matrix_product(1, 2048, 2048)},
};

[[maybe_unused]] const bool registered = add_every_width("gemm", layers);

}  // namespace
