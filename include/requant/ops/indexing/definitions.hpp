// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/indexing/compact.hpp>
#include <requant/ops/indexing/gather.hpp>
#include <requant/ops/indexing/labels.hpp>
#include <requant/ops/indexing/padded_lists.hpp>
#include <requant/ops/indexing/patterns.hpp>
#include <requant/ops/indexing/scatter.hpp>
#include <requant/ops/indexing/selection.hpp>
#include <requant/ops/indexing/unpool.hpp>
