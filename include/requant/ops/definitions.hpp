// The definitions of all the built-in operators. It takes long to parse, where builtin.hpp does not.
#pragma once

#include <requant/ops/arithmetic/definitions.hpp>
#include <requant/ops/control/definitions.hpp>
#include <requant/ops/conversion/definitions.hpp>
#include <requant/ops/detection/definitions.hpp>
#include <requant/ops/indexing/definitions.hpp>
#include <requant/ops/linear/definitions.hpp>
#include <requant/ops/logic/definitions.hpp>
#include <requant/ops/movement/definitions.hpp>
#include <requant/ops/normalisation/definitions.hpp>
#include <requant/ops/pointwise/definitions.hpp>
#include <requant/ops/pooling/definitions.hpp>
#include <requant/ops/qdq/definitions.hpp>
#include <requant/ops/recurrent/definitions.hpp>
#include <requant/ops/reduction/definitions.hpp>
#include <requant/ops/signal/definitions.hpp>
#include <requant/ops/stated/definitions.hpp>
#include <requant/ops/targets/definitions.hpp>
#include <requant/ops/vision/definitions.hpp>
