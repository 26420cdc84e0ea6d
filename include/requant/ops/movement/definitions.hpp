// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/movement/concat.hpp>
#include <requant/ops/movement/pad.hpp>
#include <requant/ops/movement/reshape.hpp>
#include <requant/ops/movement/shape.hpp>
#include <requant/ops/movement/slice.hpp>
#include <requant/ops/movement/transpose.hpp>
