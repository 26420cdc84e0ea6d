// The recurrent layers. Compass keeps W and R side by side in one matrix, has its gates in another order, and puts the
// batch first.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/recurrent/layer.hpp>

namespace requant::detail::compass {

struct recurrent_spelling {
  std::string_view op;
  std::vector<std::size_t> gates;        ///< where each gate is in the other's order; the same list serves both ways
  std::vector<std::string> outputs;      ///< what `out_sequence` calls them
  std::vector<std::string> activations;  ///< by default

  REQUANT_LAZY static recurrent_spelling of(std::string_view op) {
    if (op == ops::lstm::name) return {ops::lstm::name, {0, 3, 2, 1}, {"Y", "H", "C"}, {"SIGMOID", "TANH", "TANH"}};
    if (op == ops::gru::name) return {ops::gru::name, {1, 0, 2}, {"H", "Hn"}, {"SIGMOID", "TANH"}};
    return {ops::rnn::name, {0}, {"Y", "H"}, {"TANH"}};
  }

  std::size_t states() const noexcept { return outputs.size() - 1; }

  /// Weights or biases, with an equal part for each gate, in the other's order.
  REQUANT_LAZY std::vector<float> reordered(std::span<const float> numbers) const {
    const std::size_t each = numbers.size() / gates.size();
    std::vector<float> result;
    for (const std::size_t gate : gates) {
      const std::span part = numbers.subspan(gate * each, each);
      result.insert(result.end(), part.begin(), part.end());
    }
    return result;
  }
};

struct gate_function_name {
  std::string_view theirs;
  std::string_view ours;
};

inline constexpr auto gate_function_names = std::to_array<gate_function_name>({{"CLIP", "Clip"},
                                                                               {"NONE", "Affine"},
                                                                               {"RELU", "Relu"},
                                                                               {"SIGMOID", "Sigmoid"},
                                                                               {"SIGN_BIT", "SignBit"},
                                                                               {"TANH", "Tanh"}});

// ---- Reading ----

REQUANT_LAZY attribute_map recurrent_settings(const layer& source, const recurrent_spelling& kind) {
  std::vector<std::string> functions;
  std::vector<float> alphas;
  std::vector<float> betas;
  const auto named = source.has("activations") ? source.words("activations") : kind.activations;
  for (const std::string& word : sized(named, "activations", kind.activations.size())) {
    const auto* const found = std::ranges::find(gate_function_names, word, &gate_function_name::theirs);
    require(found != gate_function_names.end(), "'activations' has the unknown function ", excerpt(word));
    functions.emplace_back(found->ours);
    if (word != "CLIP" && word != "NONE") continue;
    alphas.push_back(word == "CLIP" ? source.real("clip_min") : 1);
    betas.push_back(word == "CLIP" ? source.real("clip_max") : 0);
  }
  attribute_map attributes{{"layout", 1},
                           {"direction", spelling::lower(source.choice("direction", {"FORWARD", "REVERSE"}))},
                           {"activations", functions},
                           {"activation_alpha", alphas},
                           {"activation_beta", betas}};
  if (const float limit = source.real("threshold", HUGE_VALF); limit != HUGE_VALF) attributes["clip"] = limit;
  return attributes;
}

/// Those of W, then those of R. Of the latter only GRUv1 has some, for its candidate.
REQUANT_LAZY tensor recurrent_biases(const layer& source, const recurrent_spelling& kind, std::size_t cells) {
  const std::size_t rows = kind.gates.size() * cells;
  const std::size_t extra = source.type == "GRUv1" ? cells : 0;
  const std::vector<float> given = sized(to_vector<float>(source.constant("biases")), "biases", rows + extra);
  std::vector<float> biases = kind.reordered(std::span(given).first(rows));
  if (kind.op == ops::lstm::name) {
    const std::span forget = std::span(biases).subspan(2 * cells, cells);
    std::ranges::for_each(forget, [more = source.real("forget_bias", 0)](float& bias) { bias += more; });
  }
  biases.resize(2 * rows - extra);
  biases.insert(biases.end(), given.begin() + static_cast<std::ptrdiff_t>(rows), given.end());
  return {shape{1, std::ssize(biases)}, biases};
}

/// `outputs` are in the order of `kind`.
REQUANT_LAZY void set_recurrent_tops(layer_import& in, const recurrent_spelling& kind,
                                     const std::vector<value_id>& outputs) {
  const auto wanted = kind.op == ops::rnn::name ? kind.outputs : in.layer.names("out_sequence");
  for (std::size_t top = 0; top < std::min(wanted.size(), in.layer.tops.size()); ++top) {
    const auto found = std::ranges::find(kind.outputs, spelling::upper(wanted[top]), spelling::upper<>);
    require(found != kind.outputs.end(), "'out_sequence' has ", excerpt(wanted[top]), ", not one of ", kind.outputs);
    in.set_top(top, outputs.begin()[found - kind.outputs.begin()]);
  }
}

REQUANT_LAZY void import_recurrent(layer_import& in, const recurrent_spelling& kind, attribute_map attributes) {
  const shape x = extents_of(in.layer.bottom(0), 3);
  const std::int64_t cells = extents_of(in.layer.bottom(1), 2)[1];
  const std::int64_t rows = std::ssize(kind.gates) * cells;
  const tensor& stored = in.layer.constant("weights");
  require(in.layer.integer("cell_size") == cells, "'cell_size' does not fit the first state");
  require(stored.extents() == shape{rows, x[2] + cells}, "the weights must have the shape ", shape{rows, x[2] + cells},
          " but have ", stored.extents());
  const value_id weights =
      in.constant(tensor(with_rank(stored.extents(), 3), kind.reordered(to_vector<float>(stored))));
  std::vector operands{real_bottom(in, 0), in.slice(weights, 2, in.integers({0}), in.integers({x[2]})),
                       in.slice(weights, 2, in.integers({x[2]}), in.integers({x[2] + cells})),
                       in.constant(recurrent_biases(in.layer, kind, static_cast<std::size_t>(cells))), no_value};
  for (std::size_t index = 1; index <= kind.states(); ++index) {
    const value_id state = in.unsqueeze(real_bottom(in, index), {1});
    const bool is_shared = in.layer.bottom(index).extents == shape{1, cells} && x[0] > 1;
    operands.push_back(is_shared ? in(ops::expand::name, {state, in.integers({x[0], 1, cells})}) : state);
  }
  attributes.merge(recurrent_settings(in.layer, kind));
  set_recurrent_tops(in, kind, in.several(kind.op, operands, attributes, kind.outputs.size()));
}

REQUANT_LAZY void import_lstm(layer_import& in) {
  attribute_map attributes;
  if (const float limit = in.layer.real("cell_clip", HUGE_VALF); limit != HUGE_VALF) attributes["cell_clip"] = limit;
  import_recurrent(in, recurrent_spelling::of(ops::lstm::name), attributes);
}

REQUANT_LAZY void import_gru(layer_import& in) {
  import_recurrent(in, recurrent_spelling::of(ops::gru::name),
                   {{"linear_before_reset", in.layer.type == "GRUv1" ? 1 : 0}});
}

REQUANT_LAZY void import_rnn(layer_import& in) { import_recurrent(in, recurrent_spelling::of(ops::rnn::name), {}); }

// ---- Writing ----

REQUANT_LAZY void set_gate_functions(layer& target, const node_export& out, const recurrent_spelling& kind) {
  const auto op = out.as<recurrent_attributes>();
  std::vector<std::string> names = op.activations.empty() ? kind.activations : op.activations;
  names.resize(kind.activations.size());
  const auto functions = parse_activations(names, op.activation_alpha, op.activation_beta);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto* const found =
        std::ranges::find(gate_function_names, spelling::upper(names[i]),
                          [](const gate_function_name& name) { return spelling::upper(name.ours); });
    const bool is_identity = functions[i].alpha == 1 && functions[i].beta == 0;
    require(found != gate_function_names.end() && (found->theirs != "NONE" || is_identity),
            "Compass has no activation like this '", names[i], "'");
    names[i] = found->theirs;
    if (names[i] != "CLIP") continue;
    require(kind.op == ops::rnn::name, "Compass clips only the state of an RNN");
    target.set("clip_min", functions[i].alpha);
    target.set("clip_max", functions[i].beta);
  }
  target.set("activations", kind.op == ops::rnn::name ? names.front() : spell(names));
}

REQUANT_LAZY void set_recurrent_constants(layer& target, const node_export& out, const recurrent_spelling& kind) {
  using enum recurrent_input::index;
  const shape& extents = out.constant(w).extents();
  const auto rows = static_cast<std::size_t>(extents[1]);
  const std::size_t cells = rows / kind.gates.size();
  const std::array halves{to_vector<float>(real_constant(out, w)), to_vector<float>(real_constant(out, r))};
  std::vector<float> weights;
  for (std::size_t row = 0; row < rows; ++row) {
    for (const std::vector<float>& half : halves) {
      const std::span part = std::span(half).subspan(row * (half.size() / rows), half.size() / rows);
      weights.insert(weights.end(), part.begin(), part.end());
    }
  }
  target.set_constant("weights",
                      tensor(recurrent_layer::shape_of(rows, weights.size() / rows), kind.reordered(weights)));

  const auto given =
      out.source.has_input(bias) ? to_vector<float>(real_constant(out, bias)) : std::vector<float>(2 * rows);
  const std::size_t summed = target.type == "GRUv1" ? rows - cells : rows;
  std::vector<float> biases = kind.reordered(std::span(given).first(rows));
  const std::vector<float> of_state = kind.reordered(std::span(given).last(rows));
  std::ranges::transform(biases, std::span(of_state).first(summed), biases.begin(), std::plus{});
  biases.insert(biases.end(), of_state.begin() + static_cast<std::ptrdiff_t>(summed), of_state.end());
  target.set_constant("biases", vector_tensor(biases));
}

/// Adds a Transpose of the first two of three axes.
REQUANT_LAZY port with_time_and_batch_swapped(const node_export& out, const port& from) {
  const shape order{1, 0, 2};
  port to = out.temporary(from.with_extents(permuted(from.extents, order)));
  out.add("Transpose", {from}, {to}).set("perm", order);
  return to;
}

REQUANT_LAZY std::string recurrent_type(const node_export& out) {
  if (!out.source.is<ops::gru>()) return out.source.is<ops::lstm>() ? "BasicLSTM" : "RNN";
  return out.as<ops::gru>().linear_before_reset ? "GRUv1" : "GRUv3";
}

/// Always in floats, since the integer forms lose too much. Before quantizing, `unroll_recurrent` spells a layer out.
REQUANT_LAZY void write_recurrent(node_export& out) {
  const recurrent_spelling kind = recurrent_spelling::of(out.source.op);
  const auto op = out.as<ops::lstm>();  // it has the attributes that the others share, and two more
  require(op.direction != "bidirectional", "Compass's recurrent layers have one direction");
  require(!out.source.has_input(recurrent_input::lengths) && !out.source.has_input(recurrent_input::peepholes) &&
              !op.input_forget,
          "Compass's recurrent layers have no lengths, peepholes or coupled gates");
  for (const std::size_t index : {recurrent_input::x, recurrent_input::initial_h, recurrent_input::initial_c}) {
    if (out.source.has_input(index) && out.input(index).quantized) read_as(out, index, port{});
  }
  compute_in_floats(out);
  const bool is_batch_first = op.layout;
  const port x = is_batch_first ? out.bottom(0) : with_time_and_batch_swapped(out, out.bottom(0));
  const shape state{x.extents[0], out.constant(recurrent_input::r).extents()[2]};

  std::vector bottoms{x};
  std::vector tops{out.temporary(x.with_extents({state[0], x.extents[1], state[1]}))};
  for (std::size_t index = recurrent_input::initial_h; tops.size() < kind.outputs.size(); ++index) {
    bottoms.push_back(out.source.has_input(index) ? out.reshaped(out.bottom(index), state)
                                                  : out.add_constant(tensor(dtype::float32, state), x));
    tops.push_back(out.temporary(x.with_extents(state)));
  }
  layer& added = out.add(recurrent_type(out), bottoms, tops);
  added.set("direction", op.direction);
  added.set("time_steps", x.extents[1]);
  added.set("input_size", x.extents[2]);
  added.set("cell_size", state[1]);
  if (kind.op != ops::rnn::name) added.set("out_sequence", kind.outputs);
  if (op.clip) added.set("threshold", *op.clip);
  if (op.cell_clip) added.set("cell_clip", *op.cell_clip);
  set_gate_functions(added, out, kind);
  set_recurrent_constants(added, out, kind);

  if (!is_batch_first && out.source.has_output(0)) tops[0] = with_time_and_batch_swapped(out, tops[0]);
  for (std::size_t index = 0; index < tops.size(); ++index) {
    if (out.source.has_output(index)) out.add_reshape(tops[index], out.top(index));
  }
}

}  // namespace requant::detail::compass
