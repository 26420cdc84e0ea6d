// Editing a graph while keeping track of who computes and who reads each value.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/reader_list.hpp>

namespace requant::detail {

/// All changes to a graph's connections go through one rewriter; attributes and values may be changed directly.
/// A node is erased as soon as nothing reads it, so counts of users are always true. `finish` restores the order.
class rewriter {
 public:
  REQUANT_API explicit rewriter(graph& model);

  graph& model() const noexcept { return model_; }
  value& operator[](value_id id) const { return model_.values[id]; }

  /// The nodes that there are now, for a loop that adds more.
  REQUANT_API std::vector<std::reference_wrapper<node>> present_nodes() const;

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
  REQUANT_LAZY node* producer(value_id id, std::string_view name) const {
    node* found = producer(id);
    return found != nullptr && found->op == name ? found : nullptr;
  }

  /// A node appears once for each operand through which it reads the value.
  std::span<node* const> users(value_id id) const { return links_[id].users.nodes(); }

  /// The one reader of a value that is read once and is no output of the graph.
  node* sole_user(value_id id) const { return users(id).size() == 1 && !is_output(id) ? users(id).front() : nullptr; }

  REQUANT_API value_id add_value(value added);

  REQUANT_API value_id add_constant(std::string name, tensor contents, std::optional<quantization> quantized = {});

  REQUANT_API node& add_node(node added);

  /// Adds a node with the one output `result`, after which it is named.
  REQUANT_API value_id add_node(std::string_view op, std::vector<value_id> operands, attribute_map attributes,
                                value result);

  REQUANT_API void set_inputs(node& subject, std::vector<value_id> operands);

  REQUANT_API void set_input(node& subject, std::size_t index, value_id id);

  /// Makes `subject` write `id`. Its former output has no producer until the caller gives it one.
  REQUANT_API void set_output(node& subject, std::size_t index, value_id id);

  /// Turns `subject` into another operator with the same outputs.
  REQUANT_API void replace(node& subject, std::string_view op, std::vector<value_id> operands,
                           attribute_map attributes = {});

  /// Makes every node that reads `from` read `to`. The graph's outputs stay as they are.
  REQUANT_API void redirect_users(value_id from, value_id to);

  /// Makes `earlier`, whose one output only `later` reads, write the output of `later` in its place.
  REQUANT_API void absorb(node& earlier, node& later);

  /// Removes a node. Any output that is still read needs a new source: a producer, or constant contents.
  REQUANT_API void erase(node& subject);

  /// Drops what was erased and orders the nodes. The rewriter and all ids are void afterwards.
  REQUANT_API void finish();

 private:
  struct link {
    node* producer = nullptr;
    reader_list users;
    bool is_input = false;
    bool is_output = false;
  };

  REQUANT_API void connect(node& subject);

  /// The search starts where the last one ended, since a sweep meets the operands of a wide Concat in order.
  REQUANT_API value_id& operand_reading(node& user, value_id id);

  REQUANT_API bool is_unused(const node& subject) const;

  /// Marks a node as erased, and returns the operands that it still has to release.
  REQUANT_API std::vector<value_id> detach(node& subject);

  /// Ends the reads of `operands` by `reader`, and erases every node that this leaves unused.
  REQUANT_API void release(node& reader, std::vector<value_id> operands);

  graph& model_;
  std::vector<link> links_;
  std::unordered_map<const node*, std::ptrdiff_t> last_operands_;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/graph/rewriter.ipp>
#endif
