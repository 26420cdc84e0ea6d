// The names and attributes of all the built-in operators. A test checks that no family is missing.
#pragma once

#include <boost/hana/fwd/tuple.hpp>

#include <requant/ops/arithmetic/family.hpp>
#include <requant/ops/control/family.hpp>
#include <requant/ops/conversion/family.hpp>
#include <requant/ops/detection/family.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/linear/family.hpp>
#include <requant/ops/logic/family.hpp>
#include <requant/ops/movement/family.hpp>
#include <requant/ops/normalisation/family.hpp>
#include <requant/ops/pointwise/family.hpp>
#include <requant/ops/pooling/family.hpp>
#include <requant/ops/qdq/family.hpp>
#include <requant/ops/recurrent/family.hpp>
#include <requant/ops/reduction/family.hpp>
#include <requant/ops/signal/family.hpp>
#include <requant/ops/stated/family.hpp>
#include <requant/ops/targets/family.hpp>
#include <requant/ops/vision/family.hpp>

namespace requant::ops {

using builtin_families =
    boost::hana::tuple<arithmetic_family, control_family, conversion_family, detection_family, indexing_family,
                       linear_family, logic_family, movement_family, normalisation_family, pointwise_family,
                       pooling_family, qdq_family, recurrent_family, reduction_family, signal_family, stated_family,
                       targets_family, vision_family>;

}  // namespace requant::ops
