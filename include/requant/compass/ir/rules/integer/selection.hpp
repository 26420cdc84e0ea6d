// Choosing among a layer's boxes, with results of a fixed length.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// For each image, some of its items in some order. The places after the last are unused.
struct selection {
  term items;  ///< [B, places]
  term used;   ///< likewise, 1 or 0

  /// The first `places` of the items that `kept`[B, N] marks with 1.
  REQUANT_LAZY static selection first_of(layer_import& in, const term& kept, std::int64_t places) {
    const shape extents = kept.extents();
    const term ranks = kept.apply(ops::cum_sum::name, {in.integer(1)}, {{"exclusive", 1}});
    const term unused = numbered_term(in, {extents[0], places + 1}) * 0;
    const term items = unused.apply(
        ops::scatter_elements::name,
        {kept.picks(ranks.at_most(places), places), kept * 0 + numbered_term(in, {extents[1]})}, {{"axis", 1}});
    return {items.gathered(counting(in, 0, places), 1), kept.sum({1}).exceeds(numbered_term(in, {places}))};
  }

  REQUANT_LAZY term count() const { return used.sum({1}); }

  /// Those items of x[B, N, ...].
  REQUANT_LAZY term taken(layer_import& in, const term& x, std::int64_t fill = 0) const {
    shape rows = x.extents();
    const term firsts = numbered_term(in, {rows[0], 1}) * rows[1];
    shape flags = used.extents();
    flags.resize(rows.size(), 1);
    rows.erase(rows.begin());
    rows.front() = -1;
    return used.shaped(flags).picks(x.shaped(rows).gathered(items + firsts), fill);
  }
};

/// The places of the `count` greatest of x[B, N]. Of equal ones the first comes first.
REQUANT_LAZY term places_of_best(layer_import& in, const term& x, std::int64_t count) {
  return {in, in.several(ops::top_k::name, {x, in.integers({std::min(count, x.extents()[1])})}, {{"axis", 1}}, 2)[1]};
}

/// Unmarks all but the `count` best of the items that `kept`[B, N] marks.
REQUANT_LAZY term best_of(layer_import& in, const term& scores, const term& kept, std::int64_t count) {
  if (kept.extents()[1] <= count) return kept;
  const term places = places_of_best(in, kept.picks(scores, INT32_MIN), count);
  return kept * (kept * 0).apply(ops::scatter_elements::name, {places, places * 0 + 1}, {{"axis", 1}});
}

/// The parts of a list of the items that `kept`[B, K, N] marks, class by class. `boxes` is [B, K or 1, N, 4].
REQUANT_LAZY std::vector<value_id> listed_by_class(layer_import& in, const term& boxes, const term& scores,
                                                   const term& kept, list_capacity capacity) {
  const shape all = kept.extents();
  const term flat = kept.shaped({all[0], -1});
  const selection chosen = selection::first_of(in, flat, capacity.max_boxes);
  const term has_room = flat.apply(ops::cum_sum::name, {in.integer(1)}).if_below(capacity.max_boxes + 1, flat, 0);
  const term counts = has_room.shaped(all).sum({2}).shaped({all[0], all[1]});
  const selection groups = selection::first_of(in, counts.exceeds(0), capacity.max_classes);
  const term rows = boxes.shaped({all[0], -1, 4});
  const selection own{chosen.items.apply(ops::mod::name, {in.integer(rows.extents()[1])}), chosen.used};
  return {own.taken(in, rows), chosen.taken(in, scores.shaped({all[0], -1})), groups.taken(in, counts), groups.count(),
          groups.items * groups.used};
}

/// What greedy suppression knows of a box that it has chosen and of all the boxes, as areas that are shifted right.
struct box_overlap {
  term shared;
  term joint;
};

/// Given the overlaps with a box, the new scores, and 1 for the boxes that may stay.
using suppression = std::function<std::pair<term, term>(layer_import&, const box_overlap&, const term& scores)>;

struct suppression_problem {
  term boxes;    ///< [B, N, 4]
  term scores;   ///< [B, N], of at most 16 bits
  term alive;    ///< 1 for the boxes that take part
  term classes;  ///< which come one after another, and do not suppress each other
  std::int64_t area_shift = 0;
  std::int64_t most_of_class = 0;
  std::int64_t places = 0;
};

REQUANT_LAZY box_overlap overlap_of(const term& chosen, const term& boxes, std::int64_t area_shift) {
  const auto low = [](const term& box, int axis) { return box.at(axis, 2).at_most(box.at(axis + 2, 2)); };
  const auto high = [](const term& box, int axis) { return box.at(axis, 2).at_least(box.at(axis + 2, 2)); };
  const auto area = [&](const term& box) {
    return ((high(box, 0) - low(box, 0)) * (high(box, 1) - low(box, 1))) >> area_shift;
  };
  const auto common = [&](int axis) {
    return (high(chosen, axis).at_most(high(boxes, axis)) - low(chosen, axis).at_least(low(boxes, axis))).at_least(0);
  };
  const shape rows{boxes.extents()[0], -1};
  const term shared = (common(0) * common(1)) >> area_shift;
  return {shared.shaped(rows), (area(chosen) + area(boxes) - shared).shaped(rows)};
}

/// The boxes that are kept, and their scores then. Each trip of a Loop takes the best of the first class that has any.
REQUANT_LAZY std::pair<selection, term> suppressed(layer_import& in, const suppression_problem& given,
                                                   const suppression& rule) {
  const std::vector<term> operands{given.scores, given.alive, given.alive * 0, given.boxes, given.classes};
  graph body;
  layer_import trip = in.within(body);
  body.add_input("trip", dtype::int64, shape{});
  const value_id goes_on = body.add_input("goes_on", dtype::boolean, shape{});
  const auto input = [&](std::size_t index) {
    return term(trip, body.add_input(text("operand_", index), dtype::int64, operands[index].extents()));
  };
  const term scores = input(0);
  const term alive = input(1);
  const term kept_of_class = input(2);
  const term boxes = input(3);
  const term classes = input(4);

  const term ranks = alive.picks(scores - (classes << 20), INT64_MIN / 2);
  const selection best{ranks.apply(ops::arg_max::name, {}, {{"axis", 1}}), alive.greatest({1})};
  const term is_rival = classes.equals(best.taken(trip, classes));
  const auto [lowered, may_stay] = rule(trip, overlap_of(best.taken(trip, boxes), boxes, given.area_shift), scores);
  const term now_kept = kept_of_class + is_rival;
  const term is_other = numbered_term(trip, {scores.extents()[1]}).if_equal(best.items, 0, 1);
  body.outputs = {goes_on,
                  is_rival.picks(lowered, scores),
                  alive * is_other * is_rival.picks(now_kept.if_below(given.most_of_class, may_stay, 0), 1),
                  now_kept,
                  best.items,
                  best.used,
                  best.taken(trip, scores)};

  trip.settled(body.outputs.back());  // or the last nodes would pass for floats
  drop_idle_nodes(body);

  node loop{.op = std::string(ops::loop::name),
            .inputs = {in.integer(given.places), no_value},
            .attributes = {{"states", 3}}};
  loop.inputs.insert(loop.inputs.end(), operands.begin(), operands.end());
  loop.bodies.push_back(std::move(body));
  const std::vector<value_id> results = in.with_bodies(std::move(loop), 6);
  const auto by_image = [&](std::size_t index) {
    return term(in, results[index]).shaped({given.places, -1}).permuted({1, 0});
  };
  return {{by_image(3), by_image(4)}, by_image(5)};
}

/// A box goes if it shares more than threshold / 2^shift of the joint area.
REQUANT_LAZY suppression hard_suppression(std::int64_t threshold, std::int64_t shift) {
  return [=](layer_import&, const box_overlap& areas, const term& scores) {
    return std::pair(scores, ((areas.joint * threshold) >> shift).if_below(areas.shared, 0, 1));
  };
}

}  // namespace requant::detail::compass
