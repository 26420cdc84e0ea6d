// The planner, the interpreter and the `.rq` format.
#include <requant/core/convert.ipp>
#include <requant/core/limits.ipp>
#include <requant/core/spelling.ipp>
#include <requant/graph/structure.ipp>
#include <requant/runtime/context.ipp>
#include <requant/runtime/decoder.ipp>
#include <requant/runtime/interpreter.ipp>
#include <requant/runtime/loading.ipp>
#include <requant/runtime/plan.ipp>
#include <requant/runtime/planner.ipp>
#include <requant/runtime/rq.ipp>
#include <requant/runtime/session.ipp>
#include <requant/runtime/thread_pool.ipp>
