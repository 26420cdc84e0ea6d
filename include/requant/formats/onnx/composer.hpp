// Spelling an ONNX operator out in others.
#pragma once

#include <requant/formats/common/node_builder.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

struct composer : node_builder {
  using node_builder::node_builder;
  explicit composer(node_import& in) : node_builder(in.builder().model, in.name) {}
};

/// Refuses the attributes that a rule has not taken, since they might change the result.
inline void require_no_attributes(const node_import& in) {
  if (!in.attributes.empty()) fail("attribute '", in.attributes.begin()->first, "' is not supported");
}

/// The rule `Spell`, which computes the one output with other operators and takes each attribute that it knows.
template <value_id (*Spell)(node_import&, const composer&)>
void spelt_out(node_import& in) {
  in.set_output(0, Spell(in, composer(in)));
  require_no_attributes(in);
}

}  // namespace requant::detail::onnx
