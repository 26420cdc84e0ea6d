// The gradients of Conv, Linear and MatMul, and the forward pass of a layer whose weights change.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/kernels/float_operands.hpp>
#include <requant/kernels/pooling_shape.hpp>
#include <requant/kernels/table/float_dense.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/linear/matmul.hpp>
#include <requant/ops/window_attributes.hpp>
#include <requant/train/matrices.hpp>
#include <requant/train/variable.hpp>

namespace requant::detail::train {

/// A Conv, or a weighted layer whose weights are a matrix, as Linear's are.
REQUANT_LAZY bool is_layer(const node& subject, const graph& model, const registry& operators) {
  if (subject.is<ops::conv, ops::linear>()) return true;
  if (!operators.has(subject, trait::weighted) || !subject.has_input(1)) return false;
  const std::optional<shape>& weights = model.values[subject.inputs[1]].extents;
  return weights && weights->size() == 2;
}

REQUANT_LAZY convolution_shape layer_geometry(const bound_node& layer) {
  const shape& x = layer.input(0).extents();
  const shape& w = layer.input(1).extents();
  const auto inputs = static_cast<std::size_t>(x.back());
  const auto outputs = static_cast<std::size_t>(w.front());
  if (layer.source.is<ops::conv>()) {
    const auto given = layer.source.as<convolution_attributes>();
    const window space = given.window.place(x, {w.begin() + 1, w.end() - 1}).space;
    return {static_cast<std::size_t>(x.front()), space, inputs, outputs, static_cast<std::size_t>(given.group)};
  }
  const std::size_t rows = element_count(std::span(x).first(x.size() - 1));
  require(x.back() == w.back() && layer.output().contents->size() == rows * outputs, "it is no matrix product");
  return convolution_shape::matrix_product(rows, inputs, outputs);
}

/// The interpreter packs a layer's weights once. This packs them whenever they, or the bias, have changed.
class layer_forward {
 public:
  REQUANT_LAZY explicit layer_forward(const bound_node& layer)
      : x_(layer.input(0)),
        w_(layer.input(1)),
        bias_(layer.optional_input(2)),
        y_(layer.output()),
        kernel_(kernels_for<float_dense_kernels>(isa::best).choose(
            layer_geometry(layer), {layer.source.as<layer_clamp>().min, layer.source.as<layer_clamp>().max})),
        packed_(kernel_.packed_size),
        scratch_(kernel_.scratch_size) {}

  REQUANT_LAZY void operator()() {
    const std::size_t revision = w_.revision + (bias_ ? bias_->revision : 0);
    if (std::exchange(packed_revision_, revision) != revision) {
      kernel_.pack(w_.numbers(), bias_ ? bias_->numbers() : std::span<float>{}, packed_);
    }
    kernel_.run(x_.numbers(), packed_, y_.numbers(), scratch_);
  }

 private:
  const variable& x_;
  const variable& w_;
  const variable* bias_;
  const variable& y_;
  float_layer kernel_;
  std::vector<float> packed_;
  std::vector<float> scratch_;
  std::size_t packed_revision_ = 0;
};

/// With the windows of x as the rows of a matrix P, a group computes y = P w'. So dw = dy' P, and dP = dy w, whose rows
/// are added back to where they came from.
class layer_backward {
 public:
  REQUANT_LAZY explicit layer_backward(const bound_node& layer)
      : x_(layer.input(0)),
        w_(layer.input(1)),
        bias_(layer.optional_input(2)),
        y_(layer.output()),
        shape_(layer_geometry(layer)),
        pixels_(shape_.batch * shape_.space.output_pixels()) {}

  REQUANT_LAZY void operator()() {
    for (std::size_t pixel = 0; bias_ && bias_->has_gradient() && pixel < pixels_; ++pixel) {
      add_scaled(bias_->gradient, &y_.gradient[pixel * shape_.output_channels]);
    }
    if (shape_.groups > 1 && shape_.is_depthwise()) return depthwise();
    if (x_.has_gradient() && std::exchange(packed_revision_, w_.revision) != w_.revision) pack_weights();
    for (std::size_t first = 0; first < pixels_; first += most_rows) {
      for (std::size_t group = 0; group < shape_.groups; ++group) {
        const matrix_view dy{&y_.gradient[first * shape_.output_channels + group * shape_.group_outputs()],
                             std::min(most_rows, pixels_ - first), shape_.group_outputs(), shape_.output_channels};
        if (w_.has_gradient()) add_to_weights(group, first, dy);
        if (x_.has_gradient()) add_to_input(group, first, dy);
      }
    }
  }

 private:
  static constexpr std::size_t most_rows = 192;  // of P at a time, so that they stay in the cache

  std::size_t group_weights() const noexcept { return shape_.group_outputs() * shape_.terms(); }

  REQUANT_LAZY void pack_weights() {
    packed_weights_.resize(shape_.groups);
    for (std::size_t group = 0; group < shape_.groups; ++group) {
      packed_weights_[group].assign({&w_.numbers()[group * group_weights()], shape_.group_outputs(), shape_.terms()});
    }
  }

  REQUANT_LAZY void add_to_weights(std::size_t group, std::size_t first, const matrix_view& dy) {
    windows_.resize(dy.rows * shape_.terms());
    gather_float_patches(shape_, x_.numbers().data(), group * shape_.group_inputs(),
                         output_cursor::at(shape_.space, first), dy.rows, 0, shape_.terms(),
                         {windows_.data(), shape_.terms()});
    packed_windows_.assign({windows_.data(), dy.rows, shape_.terms()});
    add_scaled({&w_.gradient[group * group_weights()], group_weights()}, packed_windows_.after(dy.transposed()));
  }

  REQUANT_LAZY void add_to_input(std::size_t group, std::size_t first, const matrix_view& dy) {
    const float* windows = packed_weights_[group].after(dy);
    const std::size_t channels = shape_.group_inputs();
    const std::size_t terms = shape_.terms();
    float* dx = &x_.gradient[group * channels];
    for (std::size_t row = 0; row < dy.rows; ++row) {
      for_each_tap(shape_.space, first + row, [&](std::size_t tap, std::size_t read) {
        add_scaled({dx + read * shape_.input_channels, channels}, windows + row * terms + tap * channels);
      });
    }
  }

  /// Works along the channels, so on the weights as [tap, channel].
  REQUANT_LAZY void depthwise() {
    const std::size_t channels = shape_.output_channels;
    const std::size_t taps = shape_.space.taps();
    const auto by_tap = [&](std::size_t weight) { return weight % taps * channels + weight / taps; };
    const std::span<const float> w = w_.numbers();
    std::vector<float> weights(w.size());
    std::vector<float> dw(w.size());
    for (std::size_t i = 0; i < w.size(); ++i) {
      weights[by_tap(i)] = w[i];
    }
    const float* x = x_.numbers().data();
    for (std::size_t pixel = 0; pixel < pixels_; ++pixel) {
      const float* dy = &y_.gradient[pixel * channels];
      for_each_tap(shape_.space, pixel, [&](std::size_t tap, std::size_t read) {
        add_products({&dw[tap * channels], channels}, dy, x + read * channels);
        if (x_.has_gradient()) add_products({&x_.gradient[read * channels], channels}, dy, &weights[tap * channels]);
      });
    }
    for (std::size_t i = 0; i < w_.gradient.size(); ++i) {
      w_.gradient[i] += dw[by_tap(i)];
    }
  }

  variable& x_;
  variable& w_;
  variable* bias_;
  const variable& y_;
  convolution_shape shape_;
  std::size_t pixels_;
  std::vector<right_factor> packed_weights_;
  std::size_t packed_revision_ = 0;
  std::vector<float> windows_;
  right_factor packed_windows_;
};

REQUANT_LAZY action layer_gradient(const bound_node& layer) { return behind_clamp(layer, layer_backward(layer)); }

/// y = alpha a b, so da = alpha dy b' and db = alpha a' dy.
REQUANT_LAZY action matmul_gradient(const bound_node& bound) {
  const auto product = bound.source.as<ops::matmul>();
  const bool is_transposed = product.transpose_b;
  const auto batch = product_batch::of(bound.input(0).extents(), bound.input(1).extents(), is_transposed);
  return [&a = bound.input(0), &b = bound.input(1), &y = bound.output(), batch, pairs = batch.pairs(), is_transposed,
          alpha = product.alpha, factor = right_factor()]() mutable {
    const std::size_t a_size = batch.rows * batch.depth;
    const std::size_t b_size = batch.depth * batch.columns;
    for (std::size_t item = 0; item < pairs.size(); ++item) {
      const matrix_view dy{&y.gradient[item * batch.rows * batch.columns], batch.rows, batch.columns};
      const matrix_view left{&a.numbers()[pairs[item].a * a_size], batch.rows, batch.depth};
      const float* right = &b.numbers()[pairs[item].b * b_size];
      if (a.has_gradient()) {
        factor.assign(is_transposed ? matrix_view{right, batch.columns, batch.depth}
                                    : matrix_view{right, batch.depth, batch.columns}.transposed());
        add_scaled({&a.gradient[pairs[item].a * a_size], a_size}, factor.after(dy), alpha);
      }
      if (b.has_gradient()) {
        factor.assign(is_transposed ? left : dy);
        const float* db = factor.after((is_transposed ? dy : left).transposed());
        add_scaled({&b.gradient[pairs[item].b * b_size], b_size}, db, alpha);
      }
    }
  };
}

}  // namespace requant::detail::train
