// A decoder's plans and caches.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include <requant/runtime/cache_rewrite.hpp>
#include <requant/runtime/decoder.hpp>
#include <requant/runtime/growing_cache.hpp>
#include <requant/runtime/interpreter.hpp>
#include <requant/runtime/nan_inputs.hpp>
#include <requant/runtime/planner.hpp>
#include <requant/runtime/register.hpp>

namespace requant {
namespace detail {

class decoder_state {
 public:
  REQUANT_LAZY decoder_state(graph model, const decoder_options& choices, const plan_options& options,
                             registry operators)
      : operators_(std::move(operators)),
        settings_(settings_for(options, operators_)),
        threads_(options.threads),
        least_capacity_(std::max<std::size_t>(choices.capacity, 1)) {
    check_structure(model);
    register_operator<append_to_cache>(operators_);
    links_ = cache_rewrite::apply(model, operators_);
    require(!links_.empty(), "the model has no cache: no output is one of its inputs with something appended");
    model_ = share_checked(std::move(model));
    refuses_nan_ = loses_nan(*model_);
    for (const value_id id : model_->inputs) {
      const std::string& name = model_->values[id].name;
      if (name == choices.mask) mask_ = id;
      if (name == choices.positions) positions_ = id;
      if (id != mask_ && id != positions_ && link_of(id) == nullptr) given_.push_back(id);
    }
  }

  std::size_t length() const noexcept { return length_; }
  void reset() noexcept { length_ = 0; }

  REQUANT_LAZY std::vector<tensor> run(std::span<const tensor> inputs) {
    const allowance_use use(settings_.allowed);
    const token_counts counts = counts_of(inputs);
    const auto added = static_cast<std::size_t>(counts.added);
    make_room(counts);
    interpreter& prepared = prepare(inputs, counts);
    for (std::size_t i = 0; i < model_->inputs.size(); ++i) {
      feed(prepared, i, inputs, counts);
    }
    prepared.run(threads_, nullptr);

    std::vector<tensor> outputs;
    for (std::size_t i = 0; i < model_->outputs.size(); ++i) {
      outputs.push_back(copy_out(prepared.result(i), prepared.output(i)));
    }
    std::ranges::for_each(caches_, [&](growing_cache& cache) { cache.advance(added); });
    length_ += added;
    return outputs;
  }

 private:
  static constexpr std::size_t most_plans = 4;

  REQUANT_LAZY const cache_link* link_of(value_id id) const {
    const auto found =
        std::ranges::find_if(links_, [&](const cache_link& link) { return id == link.past || id == link.cache; });
    return found == links_.end() ? nullptr : &*found;
  }

  REQUANT_LAZY const tensor& given_for(value_id id, std::span<const tensor> inputs) const {
    return inputs[static_cast<std::size_t>(std::ranges::find(given_, id) - given_.begin())];
  }

  REQUANT_LAZY token_counts counts_of(std::span<const tensor> inputs) const {
    require(inputs.size() == given_.size() && !inputs.empty(), "the decoder takes ", given_.size(), " inputs, not ",
            inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const value& declared = model_->values[given_[i]];
      check_input_shape(declared, inputs[i].extents());
      require(inputs[i].type() == declared.type, "input '", declared.name, "' takes ", declared.type, ", not ",
              inputs[i].type());
    }
    const shape& tokens = inputs.front().extents();
    require(tokens.size() >= 2 && tokens[0] > 0 && tokens[1] > 0,
            "expected tokens of the shape [batch, count] but found ", tokens);
    require(length_ == 0 || tokens[0] == batch_, "the batch has ", batch_, " sequences until the decoder is reset");
    return {tokens[0], static_cast<std::int64_t>(length_), tokens[1]};
  }

  /// A symbolic axis besides the cache's own is the batch.
  REQUANT_LAZY shape cache_shape(const cache_link& link, std::int64_t length) const {
    shape extents = *model_->values[link.past].extents;
    std::ranges::replace(extents, dynamic_extent, batch_);
    extents[link.axis] = length;
    return extents;
  }

  REQUANT_LAZY void make_room(const token_counts& counts) {
    const std::size_t needed = length_ + static_cast<std::size_t>(counts.added);
    const bool takes_padding = mask_ != no_value && positions_ != no_value;
    if (takes_padding && length_ > 0 && needed <= capacity_) return;
    std::size_t capacity = takes_padding ? least_capacity_ : needed;
    while (capacity < needed)
      capacity *= 2;
    batch_ = counts.batch;
    std::vector<growing_cache> larger;
    for (std::size_t i = 0; i < links_.size(); ++i) {
      const auto parts = split_at(cache_shape(links_[i], 1), links_[i].axis);
      larger.emplace_back(parts.outer, parts.inner * size_of(model_->values[links_[i].cache].type), capacity, length_);
      if (length_ > 0) larger.back().copy_tokens(caches_[i], length_);
    }
    caches_ = std::move(larger);
    capacity_ = capacity;
  }

  REQUANT_LAZY shape shape_of(value_id id, std::span<const tensor> inputs, const token_counts& counts) const {
    const auto capacity = static_cast<std::int64_t>(capacity_);
    if (const cache_link* link = link_of(id))
      return cache_shape(*link, id == link->cache ? capacity : capacity - counts.added);
    if (id == mask_) return {counts.batch, capacity};
    return id == positions_ ? shape{counts.batch, counts.added} : given_for(id, inputs).extents();
  }

  /// The plans share their packed weights.
  REQUANT_LAZY interpreter& prepare(std::span<const tensor> inputs, const token_counts& counts) {
    std::vector<operand> operands;
    for (const value_id id : model_->inputs) {
      operands.push_back({model_->values[id].type, shape_of(id, inputs, counts), model_->values[id].quantized});
    }
    const auto fits = [&](const interpreter& candidate) {
      return std::ranges::equal(candidate.code().input_operands, operands, {}, &operand::extents, &operand::extents);
    };
    if (const auto found = std::ranges::find_if(recent_, fits); found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
      return recent_.front();
    }
    region whole = region::whole(model_);
    std::ranges::copy_if(model_->inputs, std::back_inserter(whole.bound_inputs),
                         [&](value_id id) { return link_of(id) != nullptr; });
    auto code = plan_region(whole, std::move(operands), settings_);
    require(!code->deferred && code->state_bytes == 0,
            "a decoder can have no shape that depends on data, and no streaming operator");
    if (recent_.size() == most_plans) recent_.pop_back();
    return recent_.emplace_front(std::move(code));
  }

  REQUANT_LAZY void feed(interpreter& prepared, std::size_t index, std::span<const tensor> inputs,
                         const token_counts& counts) {
    const value_id id = model_->inputs[index];
    const auto write = [&](const tensor& contents) {
      std::ranges::copy(contents.bytes(), prepared.input(index).begin());
    };
    if (const cache_link* link = link_of(id)) {
      growing_cache& cache = caches_[static_cast<std::size_t>(link - links_.data())];
      prepared.bind(index, cache.tensor_start(static_cast<std::size_t>(counts.added)));
    } else if (id == mask_) {
      write(counts.mask(model_->values[id].type, static_cast<std::int64_t>(capacity_)));
    } else if (id == positions_) {
      write(counts.positions(model_->values[id].type));
    } else {
      write(given_for(id, inputs));
      if (refuses_nan_) refuse_nan(*model_, index, prepared.input(index), settings_.instruction_set);
    }
  }

  registry operators_;
  planning_settings settings_;
  executor* threads_;
  std::size_t least_capacity_;
  std::shared_ptr<const graph> model_;
  bool refuses_nan_ = false;
  std::vector<cache_link> links_;
  value_id mask_ = no_value;
  value_id positions_ = no_value;
  std::vector<value_id> given_;  ///< the inputs that the caller gives

  std::vector<growing_cache> caches_;  ///< one for each link
  std::int64_t batch_ = 0;
  std::size_t length_ = 0;
  std::size_t capacity_ = 0;
  std::list<interpreter> recent_;  ///< the latest first
};

}  // namespace detail

REQUANT_API decoder::decoder(graph model, const decoder_options& choices, const plan_options& options,
                             const registry& operators)
    : state_(std::make_unique<detail::decoder_state>(std::move(model), choices, options, operators)) {}

REQUANT_API_MEMBER decoder::decoder(decoder&&) noexcept = default;
REQUANT_API_MEMBER decoder& decoder::operator=(decoder&&) noexcept = default;
REQUANT_API_MEMBER decoder::~decoder() = default;

REQUANT_API std::vector<tensor> decoder::run(std::span<const tensor> inputs) { return state_->run(inputs); }
REQUANT_API std::size_t decoder::length() const noexcept { return state_->length(); }
REQUANT_API void decoder::reset() noexcept { state_->reset(); }

}  // namespace requant
