// The opcodes of pickle protocols 2 to 5, as Python's module pickletools documents them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/data/numpy/pickle/globals.hpp>

namespace requant::detail::pickle {

enum class opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  int_text = 'I',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes8 = 0x8E,
  empty_set = 0x8F,
  frozenset = 0x91,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

/// A pickle is a program for a stack machine. This one has only the opcodes that build data.
REQUANT_LAZY class parser {
 public:
  parser(heap& objects, std::size_t offset) : objects_(objects), rest_(objects.file().substr(offset)) {}

  /// Gives the object that was pickled.
  reference parse() && {
    require(next_opcode() == opcode::proto, "the pickle is damaged, or its protocol is older than 2");
    const int protocol = take<std::uint8_t>();
    require(2 <= protocol && protocol <= 5, "has pickle protocol ", protocol, "; protocols 2 to 5 are read");
    for (opcode next = next_opcode(); next != opcode::stop; next = next_opcode()) {
      follow(next);
    }
    require(rest_.empty(), rest_.size(), " bytes follow the pickle; was more than one saved to this file?");
    const reference root = pop();
    objects_.check_tree(root);
    return root;
  }

 private:
  void follow(opcode code) {
    switch (code) {
      case opcode::frame: take_bytes(8); return;
      case opcode::mark: return marks_.push_back(stack_.size());

      case opcode::none: return push({});
      case opcode::newfalse: return push_number(dtype::boolean, 0);
      case opcode::newtrue: return push_number(dtype::boolean, 1);
      case opcode::binint1: return push_integer(take<std::uint8_t>());
      case opcode::binint2: return push_integer(take<std::uint16_t>());
      case opcode::binint: return push_integer(take<std::int32_t>());
      case opcode::long1: return push_integer(take_long());
      case opcode::int_text: return push_integer(spelling::number<std::int64_t>(take_line().substr(0, 32)));
      case opcode::binfloat: return push_number(dtype::float64, take_big_endian());

      case opcode::short_binbytes:
      case opcode::short_binstring:
      case opcode::short_binunicode: return push_string(take<std::uint8_t>());
      case opcode::binbytes:
      case opcode::binstring:
      case opcode::binunicode: return push_string(take<std::uint32_t>());
      case opcode::binbytes8:
      case opcode::bytearray8:
      case opcode::binunicode8: return push_string(take<std::uint64_t>());

      case opcode::empty_list:
      case opcode::empty_tuple: return push_list({});
      case opcode::tuple1: return push_list(pop_many(1));
      case opcode::tuple2: return push_list(pop_many(2));
      case opcode::tuple3: return push_list(pop_many(3));
      case opcode::tuple: return push_list(pop_to_mark());
      case opcode::append: return extend(kind::list, pop_many(1));
      case opcode::appends: return extend(kind::list, pop_to_mark());
      case opcode::empty_dict: return push({.is = kind::dictionary});
      case opcode::setitem: return extend(kind::dictionary, pop_many(2));
      case opcode::setitems: return extend(kind::dictionary, pop_to_mark());
      case opcode::empty_set:
      case opcode::frozenset: fail("the pickle holds a set, which has no order; save a list");

      case opcode::memoize: return remember(memo_.size());
      case opcode::binput: return remember(take<std::uint8_t>());
      case opcode::long_binput: return remember(take<std::uint32_t>());
      case opcode::binget: return recall(take<std::uint8_t>());
      case opcode::long_binget: return recall(take<std::uint32_t>());

      case opcode::global: return push_written_global();
      case opcode::stack_global: return push_stacked_global();
      case opcode::reduce: return reduce();
      case opcode::build: return build();
      default: fail("the pickle has the opcode ", static_cast<int>(code), ", which no pickle of plain data has");
    }
  }

  std::string_view take_bytes(std::uint64_t count) {
    require(count <= rest_.size(), "the file is cut short");
    const std::string_view taken = rest_.substr(0, static_cast<std::size_t>(count));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class Integer>
  Integer take() {
    return zip::field<Integer>(take_bytes(sizeof(Integer)), 0);
  }

  opcode next_opcode() { return static_cast<opcode>(take<std::uint8_t>()); }

  std::string_view take_line() {
    const std::string_view line = take_bytes(rest_.find('\n'));
    take_bytes(1);
    return line;
  }

  std::uint64_t take_big_endian() {
    std::string bytes(take_bytes(8));
    std::ranges::reverse(bytes);
    return zip::field<std::uint64_t>(bytes, 0);
  }

  /// A length, and that many bytes of two's complement.
  std::int64_t take_long() {
    std::string bytes(take_bytes(take<std::uint8_t>()));
    require(bytes.size() <= 8, "the pickle holds an integer of more than 64 bits");
    bytes.resize(8, !bytes.empty() && (bytes.back() & 0x80) != 0 ? '\xFF' : '\0');
    return zip::field<std::int64_t>(bytes, 0);
  }

  void push(object made) { stack_.push_back(objects_.add(std::move(made))); }
  void push_number(dtype type, std::uint64_t bits) { push({.is = kind::number, .type = type, .bits = bits}); }
  void push_integer(std::int64_t number) { push_number(dtype::int64, static_cast<std::uint64_t>(number)); }
  void push_string(std::uint64_t size) { push({.is = kind::string, .bytes = take_bytes(size)}); }
  void push_list(std::vector<reference>&& items) { push({.is = kind::list, .items = std::move(items)}); }

  void require_stacked(std::size_t count) const {
    require(count + (marks_.empty() ? 0 : marks_.back()) <= stack_.size(), "the pickle is damaged: it lacks an object");
  }

  reference top() const {
    require_stacked(1);
    return stack_.back();
  }

  std::vector<reference> pop_many(std::size_t count) {
    require_stacked(count);
    std::vector<reference> popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  reference pop() { return pop_many(1).front(); }

  std::vector<reference> pop_to_mark() {
    require(!marks_.empty(), "the pickle is damaged: it lacks a mark");
    std::vector<reference> popped = pop_many(stack_.size() - marks_.back());
    marks_.pop_back();
    return popped;
  }

  void extend(kind container, const std::vector<reference>& more) {
    expect(objects_, top(), container);
    require(container == kind::list || more.size() % 2 == 0, "the pickle is damaged: a key has no value");
    std::vector<reference>& items = objects_[top()].items;
    items.insert(items.end(), more.begin(), more.end());
  }

  /// Python numbers what it remembers in order, from 0 or from 1.
  void remember(std::size_t number) {
    require(number <= memo_.size() + 1, "the pickle is damaged: its memo skips to ", number);
    memo_.resize(std::max(memo_.size(), number + 1));
    memo_[number] = top();
  }

  void recall(std::size_t number) {
    require(number < memo_.size() && memo_[number], "the pickle is damaged: its memo has no object ", number);
    stack_.push_back(*memo_[number]);
  }

  void push_written_global() {
    const std::string_view module = take_line();
    push(global_called(module, take_line()));
  }

  void push_stacked_global() {
    const std::vector<reference> names = pop_many(2);
    push(global_called(expect(objects_, names[0], kind::string).bytes, expect(objects_, names[1], kind::string).bytes));
  }

  void reduce() {
    const std::vector<reference> call = pop_many(2);
    push(result_of(objects_, call[0], call[1]));
  }

  void build() {
    const reference state = pop();
    set_state(objects_, top(), state);
  }

  heap& objects_;
  std::string_view rest_;
  std::vector<reference> stack_;
  std::vector<std::size_t> marks_;
  std::vector<std::optional<reference>> memo_;
};

}  // namespace requant::detail::pickle
