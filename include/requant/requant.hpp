// All of requant_kernels.hpp, and graphs, operators and the interpreter. Needs xsimd and Boost.Hana.
#pragma once

#include <requant/core/error.hpp>
#include <requant/core/executor.hpp>
#include <requant/core/limits.hpp>
#include <requant/core/outcome.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/operator.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/requant_kernels.hpp>
#include <requant/runtime/context.hpp>
#include <requant/runtime/decoder.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/loading.hpp>
#include <requant/runtime/register.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/session.hpp>
#include <requant/runtime/thread_pool.hpp>
