// Several layers that read one picture each come with a Transpose of their own. One serves them all.
#pragma once

#include <requant/targets/common/editing.hpp>

namespace requant::detail {

REQUANT_LAZY bool share_transpose(node& root, graph_editor& edit) {
  const auto order = transposed_by(edit, root.outputs[0]);
  if (!order || edit.is_output(root.outputs[0])) return false;
  for (const node* sibling : edit.users(root.inputs[0])) {
    if (sibling != &root && sibling->has_output(0) && transposed_by(edit, sibling->outputs[0]) == order)
      return edit.bypass(root, sibling->outputs[0]);
  }
  return false;
}

}  // namespace requant::detail
