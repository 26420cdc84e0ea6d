// The gradients of softmax and of the normalisations.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/train/elementwise_gradients.hpp>

namespace requant::detail::train {

/// The elements that are normalised together: `runs` runs of `length` neighbours, `stride` apart.
struct element_group {
  std::size_t first;
  std::size_t runs;
  std::size_t length;
  std::size_t stride;

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t start = first; start < first + runs * stride; start += stride) {
      for (std::size_t i = start; i < start + length; ++i) {
        visit(i);
      }
    }
  }

  template <class Term>
  float sum(const Term& term) const {
    float total = 0;
    for_each([&](std::size_t i) { total += term(i); });
    return total;
  }

  template <class Term>
  float mean(const Term& term) const {
    return sum(term) / static_cast<float>(runs * length);
  }
};

/// The groups of a tensor [outer, extent, inner] that span the middle axis and `length` elements of the last.
REQUANT_LAZY std::vector<element_group> groups_of(axis_split around, std::size_t length) {
  std::vector<element_group> groups;
  for (std::size_t item = 0; item < around.outer; ++item) {
    for (std::size_t offset = 0; offset < around.inner; offset += length) {
      groups.push_back({item * around.extent * around.inner + offset, around.extent, length, around.inner});
    }
  }
  return groups;
}

/// Input `index` in the output's shape, if it is there and has a gradient.
REQUANT_LAZY std::optional<broadcast_input> learning_input(const bound_node& bound, std::size_t index) {
  if (!bound.source.has_input(index) || !bound.input(index).has_gradient()) return std::nullopt;
  return broadcast_input(bound.input(index), bound.output().extents());
}

/// Softmax: dx = y (dy - sum of y dy). LogSoftmax: dx = dy - e^y (sum of dy).
REQUANT_LAZY action softmax_gradient(const bound_node& bound) {
  variable& y = bound.output();
  const std::size_t axis = resolve_axis(bound.source.as<ops::softmax>().axis, y.extents().size());
  return [&y, x = broadcast_input(bound.input(0), y.extents()), mask = learning_input(bound, 1),
          rows = groups_of(split_at(y.extents(), axis), 1), is_logarithm = bound.source.is<ops::log_softmax>()] {
    const std::span<const float> results = y.numbers();
    const std::span<float> gradient = y.gradient;
    for (const element_group& row : rows) {
      if (is_logarithm) {
        const float total = row.sum([&](std::size_t i) { return gradient[i]; });
        row.for_each([&](std::size_t i) { gradient[i] -= std::exp(results[i]) * total; });
      } else {
        const float expected = row.sum([&](std::size_t i) { return results[i] * gradient[i]; });
        row.for_each([&](std::size_t i) { gradient[i] = results[i] * (gradient[i] - expected); });
      }
    }
    x.add_gradient(gradient);
    if (mask) mask->add_gradient(gradient);
  };
}

/// y = n scale + bias, where n = (x - mean) / deviation. With dn = dy scale,
/// dx = (dn - mean of dn - n (mean of n dn)) / deviation. RMSNormalization has neither the mean nor the mean of dn.
class normalisation_backward {
 public:
  REQUANT_LAZY explicit normalisation_backward(const bound_node& bound)
      : y_(bound.output()),
        x_(bound.input(0), y_.extents()),
        scale_(bound.input(1), y_.extents()),
        bias_(learning_input(bound, 2)),
        groups_(groups_for(bound)),
        epsilon_(bound.source.as<ops::layer_normalization>().epsilon),
        subtracts_mean_(!bound.source.is<ops::rms_normalization>()) {
    require(!bound.source.has_output(1) && !bound.source.has_output(2), "its statistics have no gradient");
  }

  REQUANT_LAZY void operator()() {
    const std::span<const float> x = x_.numbers();
    std::vector<float> n(x.size());
    std::vector<float> dn = y_.gradient;
    multiply_each(dn, scale_.numbers().data());
    for (const element_group& group : groups_) {
      const float mean = subtracts_mean_ ? group.mean([&](std::size_t i) { return x[i]; }) : 0;
      const float variance = group.mean([&](std::size_t i) { return (x[i] - mean) * (x[i] - mean); });
      const float inverse_deviation = 1 / std::sqrt(variance + epsilon_);
      group.for_each([&](std::size_t i) { n[i] = (x[i] - mean) * inverse_deviation; });
      const float shift = subtracts_mean_ ? group.mean([&](std::size_t i) { return dn[i]; }) : 0;
      const float stretch = group.mean([&](std::size_t i) { return n[i] * dn[i]; });
      group.for_each([&](std::size_t i) { dn[i] = (dn[i] - shift - n[i] * stretch) * inverse_deviation; });
    }
    x_.add_gradient(dn);
    if (bias_) bias_->add_gradient(y_.gradient);
    multiply_each(n, y_.gradient.data());
    scale_.add_gradient(n);
  }

 private:
  REQUANT_LAZY static std::vector<element_group> groups_for(const bound_node& bound) {
    const std::span<const std::int64_t> extents = bound.output().extents();
    if (bound.source.is<ops::group_normalization>()) {
      const axis_split around{element_count(extents.first(1)), element_count(extents.subspan(1, extents.size() - 2)),
                              element_count(extents.last(1))};
      const auto groups = static_cast<std::size_t>(bound.source.as<ops::group_normalization>().num_groups);
      return groups_of(around, around.inner / groups);
    }
    const std::size_t axis = resolve_axis(bound.source.as<ops::layer_normalization>().axis, extents.size());
    const std::size_t row = element_count(extents.subspan(axis));
    return groups_of({element_count(extents.first(axis)), 1, row}, row);
  }

  const variable& y_;
  broadcast_input x_;
  broadcast_input scale_;
  std::optional<broadcast_input> bias_;
  std::vector<element_group> groups_;
  float epsilon_;
  bool subtracts_mean_;
};

REQUANT_LAZY action normalisation_gradient(const bound_node& bound) { return normalisation_backward(bound); }

}  // namespace requant::detail::train
