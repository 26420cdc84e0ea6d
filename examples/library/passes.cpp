// The graph passes.
#include <requant/graph/rewriter.ipp>
#include <requant/passes/batch.ipp>
#include <requant/passes/body_inputs.ipp>
#include <requant/passes/boundary.ipp>
#include <requant/passes/dynamic_quantization.ipp>
#include <requant/passes/embeddings.ipp>
#include <requant/passes/lift_qdq.ipp>
#include <requant/passes/masks.ipp>
#include <requant/passes/optimize.ipp>
#include <requant/passes/pass_manager.ipp>
#include <requant/passes/pattern.ipp>
#include <requant/passes/rotary.ipp>
#include <requant/passes/simplify.ipp>
#include <requant/passes/streaming.ipp>
#include <requant/passes/tables.ipp>
#include <requant/passes/transposes.ipp>
#include <requant/passes/weighted_layers.ipp>
