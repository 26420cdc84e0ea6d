// Which extents of a graph are the same for inputs of every size. Trying some sizes cannot tell: a stride of 512 or a
// slice of 64 gives one extent for many of them. So the shapes are followed as symbols.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/analysis/symbolic/element_rules.hpp>
#include <requant/analysis/symbolic/layer_rules.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::symbolic {

struct shape_rule {
  std::string_view ops;  ///< names, each between spaces
  extents (*apply)(const node_facts&);
};

/// Of an operator that is in no row, nothing is proved unless its operands are all fixed.
inline constexpr auto shape_rules = std::to_array<shape_rule>({
    {" Abs Acos Acosh Asin Asinh Atan Atanh BitCast BitLength BitwiseNot Cast CastLike Ceil Celu Clip Cos Cosh CumProd"
     " CumSum Dequantize DequantizeLinear Elu Erf EthosuIdentity Exp Expm1 EyeLike Floor Gelu GroupNormalization"
     " HardSigmoid HardSwish Hardmax Identity IsInf IsNaN LayerNormalization LeakyRelu Log Log1p LogCumSumExp"
     " LogSoftmax Mish Neg Not Quantize QuantizeLinear RMSNormalization Reciprocal Relu Relu6 Requantize"
     " ReverseSequence Round RoundToFormat ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus"
     " Softsign Sqrt Swish Table Tan Tanh TensorScatter ThresholdedRelu Trilu DynamicQuantizeLinear ",
     same_shape_rule},
    {" Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div DivMod Equal Greater GreaterOrEqual Hypot Less LessOrEqual"
     " Max Min Mod Mul Or PRelu Pow RoundingShift Sub Where Xor ",
     broadcast_rule},
    {" AveragePool DepthToSpace EthosuUpscalePool Im2Row MaxPool SpaceToDepth TransposedIm2Row ", axis_by_axis_rule},
    {" Conv ConvInteger ConvTranspose FlippedConvTranspose ", convolution_rule},
    {" GlobalAveragePool GlobalMaxPool ", global_pool_rule},
    {" FullyConnected Linear ", linear_rule},
    {" AddMm MatMul ", matmul_rule},
    {" ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare ", reduction_rule},
    {" ArgMax ArgMin ", best_position_rule},
    {" TopK ", top_k_rule},
    {" Resize ", resize_rule},
    {" GridSample ", grid_sample_rule},
    {" MaxRoiPool RoiAlign ", region_pool_rule},
    {" Transpose ", transpose_rule},
    {" MoveAxis ", move_axis_rule},
    {" SwapAxes ", swap_axes_rule},
    {" Reshape ", reshape_rule},
    {" Flatten ", flatten_rule},
    {" Squeeze ", squeeze_rule},
    {" Unsqueeze ", unsqueeze_rule},
    {" Expand ", expand_rule},
    {" Tile ", tile_rule},
    {" Concat ", concat_rule},
    {" Split ", split_rule},
    {" Slice ", slice_rule},
    {" Pad ", pad_rule},
    {" CenterCropPad ", centre_crop_rule},
    {" Gather ", gather_rule},
    {" GatherElements ", gather_elements_rule},
    {" GatherND ", gather_nd_rule},
    {" OneHot ", one_hot_rule},
    {" ConstantOfShape ", listed_shape_rule<0>},
    {" Shape ", [](const node_facts& in) { return extents{{std::ssize(measured_elements(in))}}; }},
});

/// Proves extents fixed. Their numbers come from the values' notes, which must hold for inputs of some one size.
class analysis {
 public:
  analysis(const graph& model, const registry& operators)
      : model_(model), operators_(operators), facts_(model.values.size()) {
    for (const value_id id : model.inputs) {
      facts_[id].axes = noted_axes(id, true);
    }
    for (value_id id = 0; id < facts_.size(); ++id) {
      if (model.values[id].constant) facts_[id] = fact_of_constant(model.values[id]);
    }
    for (const node& current : model.nodes) {
      visit(current);
    }
  }

  bool is_fixed(value_id id, std::size_t axis) const { return facts_[id].axes->at(axis).is_fixed(); }

  std::optional<std::size_t> rank(value_id id) const {
    return facts_[id].axes ? std::optional(facts_[id].axes->size()) : std::nullopt;
  }

  /// Whether the graph appends something along a symbolic axis of an input, as it does to a cache.
  bool is_joined(value_id input, std::size_t axis) const {
    const std::optional<extents>& axes = facts_[input].axes;
    return axes && axis < axes->size() && symbols_.is_joined((*axes)[axis]);
  }

 private:
  static fact fact_of_constant(const value& held) {
    const tensor& contents = *held.constant;
    fact found{extents{}};
    for (const std::int64_t length : contents.extents()) {
      found.axes->push_back({length});
    }
    if (held.quantized || is_floating(contents.type()) || contents.size() > node_facts::longest_list) return found;
    found.elements.emplace();
    for (const std::int64_t number : to_vector<std::int64_t>(contents)) {
      found.elements->emplace_back(extent{number});
    }
    return found;
  }

  std::optional<extents> noted_axes(value_id id, bool is_trusted) {
    const std::optional<shape>& noted = model_.values[id].extents;
    if (!noted) return std::nullopt;
    extents axes;
    for (const std::int64_t length : *noted) {
      axes.push_back(is_trusted && length != dynamic_extent ? extent{length} : symbols_.add());
    }
    return axes;
  }

  void visit(const node& current) {
    bool follows_symbols = false;
    bool has_fixed_shapes = true;
    for (const value_id id : current.inputs) {
      if (id == no_value) continue;
      follows_symbols = follows_symbols || facts_[id].follows_symbols;
      has_fixed_shapes = has_fixed_shapes && facts_[id].axes && are_fixed(*facts_[id].axes);
    }
    const node_facts in(current, facts_, symbols_);
    for (std::size_t index = 0; index < current.outputs.size(); ++index) {
      if (!current.has_output(index)) continue;
      const value_id id = current.outputs[index];
      const bool is_plain = has_fixed_shapes && !follows_symbols && model_.values[id].extents;
      facts_[id].axes = is_plain ? noted_axes(id, true) : numbered(id, attempt([&] { return axes_of(in, index); }));
      const bool may_measure = current.is<ops::shape_of, ops::size, ops::branch, ops::loop>();
      facts_[id].follows_symbols = follows_symbols || (may_measure && !has_fixed_shapes);
    }
    if (current.has_output(0)) note_elements(facts_[current.outputs[0]], attempt([&] { return elements_of(in); }));
    for (const graph& body : current.bodies) {
      if (current.is<ops::branch>()) note_joins_in(body, current);
    }
  }

  template <class Question>
  static auto attempt(const Question& ask) -> decltype(ask()) {
    return catching<error>(ask, [](const error&) { return decltype(ask()){}; });
  }

  std::optional<extents> axes_of(const node_facts& in, std::size_t output) const {
    const std::string_view op = in.subject.op;
    if (op == "GRU" || op == "LSTM" || op == "RNN") return recurrent_shape(in, output);
    if (output > 0 && op != "Split" && op != "TopK" && op != "MaxPool" && op != "DivMod") return std::nullopt;
    const std::string word = text(" ", op, " ");
    for (const shape_rule& rule : shape_rules) {
      if (rule.ops.find(word) != std::string_view::npos) return rule.apply(in);
    }
    return operators_.has(in.subject, trait::elementwise) ? std::optional(broadcast_rule(in)) : std::nullopt;
  }

  /// A rule's result, with the noted number for each extent that it only knows to be fixed.
  std::optional<extents> numbered(value_id id, std::optional<extents> axes) {
    const std::optional<shape>& noted = model_.values[id].extents;
    if (!axes || (noted && noted->size() != axes->size())) return noted_axes(id, false);
    for (std::size_t axis = 0; axis < axes->size(); ++axis) {
      if ((*axes)[axis] != as_noted()) continue;
      (*axes)[axis] = noted && (*noted)[axis] != dynamic_extent ? extent{(*noted)[axis]} : symbols_.add();
    }
    return axes;
  }

  static void note_elements(fact& subject, std::optional<element_list> elements) {
    if (!elements || elements->size() > node_facts::longest_list) return;
    subject.follows_symbols = !std::ranges::all_of(*elements, is_number);
    subject.elements = std::move(elements);
  }

  /// A branch's inputs are the last of its node's.
  void note_joins_in(const graph& branch, const node& owner) {
    if (branch.inputs.size() > owner.inputs.size()) return;
    const analysis inner(branch, operators_);
    for (std::size_t i = 0; i < branch.inputs.size(); ++i) {
      const value_id outer = owner.inputs[owner.inputs.size() - branch.inputs.size() + i];
      if (outer == no_value || !facts_[outer].axes) continue;
      for (std::size_t axis = 0; axis < facts_[outer].axes->size(); ++axis) {
        if (inner.is_joined(branch.inputs[i], axis)) symbols_.note_joined((*facts_[outer].axes)[axis]);
      }
    }
  }

  const graph& model_;
  const registry& operators_;
  std::vector<fact> facts_;
  symbol_table symbols_;
};

}  // namespace requant::detail::symbolic
