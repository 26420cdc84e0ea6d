// Editing a graph while keeping track of who computes and who reads each value.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/reader_list.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail {

/// All changes to a graph's connections go through one rewriter; attributes and values may be changed directly.
/// A node is erased as soon as nothing reads it, so counts of users are always true. `finish` restores the order.
class rewriter {
 public:
  explicit rewriter(graph& model) : model_(model), links_(model.values.size()) {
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

  graph& model() const noexcept { return model_; }
  value& operator[](value_id id) const { return model_.values[id]; }

  /// The nodes that there are now, for a loop that adds more.
  std::vector<std::reference_wrapper<node>> present_nodes() const {
    return {model().nodes.begin(), model().nodes.end()};
  }

  static bool is_erased(const node& subject) noexcept { return subject.op.empty(); }
  bool is_input(value_id id) const { return links_[id].is_input; }
  bool is_output(value_id id) const { return links_[id].is_output; }

  /// The contents of a constant; null for any other value, and for `no_value`.
  const tensor* constant(value_id id) const { return id == no_value ? nullptr : model_.values[id].constant.get(); }

  node* producer(value_id id) const { return id == no_value ? nullptr : links_[id].producer; }

  /// The producer of `id`, if it is one of these operators.
  template <class First, class... Others>
  node* producer(value_id id) const {
    node* found = producer(id);
    return found != nullptr && found->is<First, Others...>() ? found : nullptr;
  }

  /// The same for an operator that is known only by its name.
  node* producer(value_id id, std::string_view name) const {
    node* found = producer(id);
    return found != nullptr && found->op == name ? found : nullptr;
  }

  /// A node appears once for each operand through which it reads the value.
  std::span<node* const> users(value_id id) const { return links_[id].users.nodes(); }

  /// The one reader of a value that is read once and is no output of the graph.
  node* sole_user(value_id id) const { return users(id).size() == 1 && !is_output(id) ? users(id).front() : nullptr; }

  value_id add_value(value added) {
    links_.emplace_back();
    return model_.add_value(std::move(added));
  }

  value_id add_constant(std::string name, tensor contents, std::optional<quantization> quantized = {}) {
    links_.emplace_back();
    return model_.add_constant(std::move(name), std::move(contents), std::move(quantized));
  }

  node& add_node(node added) {
    connect(model_.nodes.emplace_back(std::move(added)));
    return model_.nodes.back();
  }

  /// Adds a node with the one output `result`, after which it is named.
  value_id add_node(std::string_view op, std::vector<value_id> operands, attribute_map attributes, value result) {
    const value_id output = add_value(std::move(result));
    add_node({model_.values[output].name, std::string(op), std::move(operands), {output}, std::move(attributes), {}});
    return output;
  }

  void set_inputs(node& subject, std::vector<value_id> operands) {
    std::swap(subject.inputs, operands);
    for (const value_id id : subject.inputs) {
      if (id != no_value) links_[id].users.add(&subject);
    }
    release(subject, std::move(operands));
  }

  void set_input(node& subject, std::size_t index, value_id id) {
    if (index >= subject.inputs.size()) subject.inputs.resize(index + 1, no_value);
    if (id != no_value) links_[id].users.add(&subject);
    release(subject, {std::exchange(subject.inputs[index], id)});
  }

  /// Makes `subject` write `id`. Its former output has no producer until the caller gives it one.
  void set_output(node& subject, std::size_t index, value_id id) {
    if (subject.has_output(index) && producer(subject.outputs[index]) == &subject) {
      links_[subject.outputs[index]].producer = nullptr;
    }
    subject.outputs[index] = id;
    if (id != no_value) links_[id].producer = &subject;
  }

  /// Turns `subject` into another operator with the same outputs.
  void replace(node& subject, std::string_view op, std::vector<value_id> operands, attribute_map attributes = {}) {
    subject.op = op;
    subject.attributes = std::move(attributes);
    subject.bodies.clear();
    set_inputs(subject, std::move(operands));
  }

  /// Makes every node that reads `from` read `to`. The graph's outputs stay as they are.
  void redirect_users(value_id from, value_id to) {
    const reader_list readers = std::exchange(links_[from].users, {});
    for (node* user : readers.nodes()) {
      operand_reading(*user, from) = to;
      links_[to].users.add(user);
    }
    if (node* source = producer(from); source != nullptr && is_unused(*source)) erase(*source);
  }

  /// Makes `earlier`, whose one output only `later` reads, write the output of `later` in its place.
  void absorb(node& earlier, node& later) {
    const value_id result = later.outputs[0];
    set_output(later, 0, no_value);
    set_output(earlier, 0, result);
    erase(later);
  }

  /// Removes a node. Any output that is still read needs a new source: a producer, or constant contents.
  void erase(node& subject) { release(subject, detach(subject)); }

  /// Drops what was erased and orders the nodes. The rewriter and all ids are void afterwards.
  void finish() {
    std::erase_if(model_.nodes, is_erased);
    sort_nodes(model_);
    compact_values(model_);
  }

 private:
  struct link {
    node* producer = nullptr;
    reader_list users;
    bool is_input = false;
    bool is_output = false;
  };

  void connect(node& subject) {
    for (const value_id id : subject.inputs) {
      if (id != no_value) links_[id].users.add(&subject);
    }
    for (const value_id id : subject.outputs) {
      if (id != no_value) links_[id].producer = &subject;
    }
  }

  /// The search starts where the last one ended, since a sweep meets the operands of a wide Concat in order.
  value_id& operand_reading(node& user, value_id id) {
    std::ptrdiff_t& start = last_operands_[&user];
    auto found = std::find(user.inputs.begin() + std::min(start, std::ssize(user.inputs)), user.inputs.end(), id);
    if (found == user.inputs.end()) found = std::ranges::find(user.inputs, id);
    start = found - user.inputs.begin();
    return *found;
  }

  bool is_unused(const node& subject) const {
    return std::ranges::all_of(subject.outputs,
                               [&](value_id id) { return id == no_value || (users(id).empty() && !is_output(id)); });
  }

  /// Marks a node as erased, and returns the operands that it still has to release.
  std::vector<value_id> detach(node& subject) {
    for (std::size_t i = 0; i < subject.outputs.size(); ++i) {
      set_output(subject, i, no_value);
    }
    subject.op.clear();
    return std::exchange(subject.inputs, {});
  }

  /// Ends the reads of `operands` by `reader`, and erases every node that this leaves unused.
  void release(node& reader, std::vector<value_id> operands) {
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

  graph& model_;
  std::vector<link> links_;
  std::unordered_map<const node*, std::ptrdiff_t> last_operands_;
};

}  // namespace requant::detail
