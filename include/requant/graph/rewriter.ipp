// The edits, and the upkeep of the links between nodes and values.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/graph/rewriter.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail {

REQUANT_API rewriter::rewriter(graph& model) : model_(model), links_(model.values.size()) {
  for (node& current : model.nodes) {
    connect(current);
  }
  for (const value_id id : model.inputs) {
    links_[id].is_input = true;
  }
  for (const value_id id : model.outputs) {
    links_[id].is_output = true;
  }
}

REQUANT_API std::vector<std::reference_wrapper<node>> rewriter::present_nodes() const {
  return {model().nodes.begin(), model().nodes.end()};
}

REQUANT_API value_id rewriter::add_value(value added) {
  links_.emplace_back();
  return model_.add_value(std::move(added));
}

REQUANT_API value_id rewriter::add_constant(std::string name, tensor contents, std::optional<quantization> quantized) {
  links_.emplace_back();
  return model_.add_constant(std::move(name), std::move(contents), std::move(quantized));
}

REQUANT_API node& rewriter::add_node(node added) {
  connect(model_.nodes.emplace_back(std::move(added)));
  return model_.nodes.back();
}

REQUANT_API value_id rewriter::add_node(std::string_view op, std::vector<value_id> operands, attribute_map attributes,
                                        value result) {
  const value_id output = add_value(std::move(result));
  add_node({model_.values[output].name, std::string(op), std::move(operands), {output}, std::move(attributes), {}});
  return output;
}

REQUANT_API void rewriter::set_inputs(node& subject, std::vector<value_id> operands) {
  std::swap(subject.inputs, operands);
  for (const value_id id : subject.inputs) {
    if (id != no_value) links_[id].users.add(&subject);
  }
  release(subject, std::move(operands));
}

REQUANT_API void rewriter::set_input(node& subject, std::size_t index, value_id id) {
  if (index >= subject.inputs.size()) subject.inputs.resize(index + 1, no_value);
  if (id != no_value) links_[id].users.add(&subject);
  release(subject, {std::exchange(subject.inputs[index], id)});
}

REQUANT_API void rewriter::set_output(node& subject, std::size_t index, value_id id) {
  if (subject.has_output(index) && producer(subject.outputs[index]) == &subject) {
    links_[subject.outputs[index]].producer = nullptr;
  }
  subject.outputs[index] = id;
  if (id != no_value) links_[id].producer = &subject;
}

REQUANT_API void rewriter::replace(node& subject, std::string_view op, std::vector<value_id> operands,
                                   attribute_map attributes) {
  subject.op = op;
  subject.attributes = std::move(attributes);
  subject.bodies.clear();
  set_inputs(subject, std::move(operands));
}

REQUANT_API void rewriter::redirect_users(value_id from, value_id to) {
  const reader_list readers = std::exchange(links_[from].users, {});
  for (node* user : readers.nodes()) {
    operand_reading(*user, from) = to;
    links_[to].users.add(user);
  }
  if (node* source = producer(from); source != nullptr && is_unused(*source)) erase(*source);
}

REQUANT_API void rewriter::absorb(node& earlier, node& later) {
  const value_id result = later.outputs[0];
  set_output(later, 0, no_value);
  set_output(earlier, 0, result);
  erase(later);
}

REQUANT_API void rewriter::erase(node& subject) { release(subject, detach(subject)); }

REQUANT_API void rewriter::finish() {
  std::erase_if(model_.nodes, is_erased);
  sort_nodes(model_);
  compact_values(model_);
}

REQUANT_API void rewriter::connect(node& subject) {
  for (const value_id id : subject.inputs) {
    if (id != no_value) links_[id].users.add(&subject);
  }
  for (const value_id id : subject.outputs) {
    if (id != no_value) links_[id].producer = &subject;
  }
}

REQUANT_API value_id& rewriter::operand_reading(node& user, value_id id) {
  std::ptrdiff_t& start = last_operands_[&user];
  auto found = std::find(user.inputs.begin() + std::min(start, std::ssize(user.inputs)), user.inputs.end(), id);
  if (found == user.inputs.end()) found = std::ranges::find(user.inputs, id);
  start = found - user.inputs.begin();
  return *found;
}

REQUANT_API bool rewriter::is_unused(const node& subject) const {
  return std::ranges::all_of(subject.outputs,
                             [&](value_id id) { return id == no_value || (users(id).empty() && !is_output(id)); });
}

REQUANT_API std::vector<value_id> rewriter::detach(node& subject) {
  for (std::size_t i = 0; i < subject.outputs.size(); ++i) {
    set_output(subject, i, no_value);
  }
  subject.op.clear();
  return std::exchange(subject.inputs, {});
}

REQUANT_API void rewriter::release(node& reader, std::vector<value_id> operands) {
  std::vector<std::pair<node*, std::vector<value_id>>> pending;
  pending.emplace_back(&reader, std::move(operands));
  while (!pending.empty()) {
    const auto [user, ids] = std::move(pending.back());
    pending.pop_back();
    for (const value_id id : ids) {
      if (id == no_value) continue;
      links_[id].users.remove(user);
      if (node* source = producer(id); source != nullptr && is_unused(*source)) {
        pending.emplace_back(source, detach(*source));
      }
    }
  }
}

}  // namespace requant::detail
