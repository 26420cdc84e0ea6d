// SOFTMAX takes no mask, so hidden scores are brought below all others before it.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include <requant/targets/litert/word_builder.hpp>

namespace requant::detail::litert {

/// Booleans as words: the highest for true, and the lowest for false. An Ethos-U55 has no booleans, so their logic is
/// done on these words too.
REQUANT_LAZY class mask_words {
 public:
  mask_words(node& root, graph_editor& edit, double reach) : edit_(edit), make_(root, edit), reach_(reach) {}

  value_id of(value_id mask) {
    if (!known_.contains(mask)) known_[mask] = computed(mask);
    return known_.at(mask);
  }

 private:
  value_id computed(value_id mask) {
    if (const tensor* given = edit_.constant(mask)) {
      tensor reals = converted(*given, dtype::float32);
      for (float& real : reals.values<float>()) {
        real = static_cast<float>(real != 0 ? reach_ : -reach_);
      }
      return make_.constant(reals, reaching(reach_));
    }
    const node source = edit_.producer(mask) != nullptr ? *edit_.producer(mask) : node{};
    if (source.is<ops::logical_not>()) return make_.times(of(source.inputs[0]), make_.number(-1), reach_);
    if (source.is<ops::logical_and, ops::logical_or>()) {
      return make_.keep(source.is<ops::logical_and>() ? ops::min::name : ops::max::name,
                        {of(source.inputs[0]), of(source.inputs[1])});
    }
    if (source.is<ops::cast>() && edit_[source.inputs[0]].quantized) return is_not_zero(source.inputs[0]);
    if (source.has_input(0) && !source.is<ops::cast>() && edit_.has(source, trait::rearranges) &&
        source.outputs.size() == 1) {
      std::vector<value_id> operands = source.inputs;
      operands[0] = of(operands[0]);
      return make_.keep(source.op, operands, source.attributes);
    }
    const auto end = [&](double sign) { return make_.constant(scalar_tensor(sign * reach_), reaching(reach_)); };
    return make_.compute(ops::where::name, {mask, end(1), end(-1)}, reaching(reach_));
  }

  /// Words that reach one step of `x` saturate at any magnitude but 0.
  value_id is_not_zero(value_id x) const {
    const double step = make_.codes(x).per_tensor().scale;
    const value_id flag = make_.times(make_.magnitude(make_.steps_of(x)), make_.number(1), step);
    const value_id sign = make_.compute(ops::sub::name, {flag, make_.number(step / 2)}, reaching(step / 2));
    return make_.times(sign, make_.number(2 * reach_ / step), reach_);
  }

  graph_editor& edit_;
  word_builder<> make_;
  double reach_;
  std::map<value_id, value_id> known_;
};

/// The scores get words that reach further than they do, and a hidden one becomes the lowest of those.
REQUANT_LAZY bool mask_to_minimum(node& root, graph_editor& edit) {
  constexpr double vanishing = 12;  // e^-12 is less than half a step of 16 bits
  if (!root.is<ops::softmax>() || !root.has_input(1) || !maps_fixed_codes(root, edit)) return false;
  const word_builder<> make(root, edit);
  const double reach = make.reach(root.inputs[0]) + vanishing;
  const value_id ceiling = mask_words<>(root, edit, reach).of(root.inputs[1]);
  const value_id scores = make.keep(ops::min::name, {make.rescaled(root.inputs[0], reaching(reach)), ceiling});
  make.finish(make.compute(ops::softmax::name, {scores}, tflite::writing::probability_codes(dtype::int16),
                           attributes_named(root, {"axis"})));
  return true;
}

}  // namespace requant::detail::litert
