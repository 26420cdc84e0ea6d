// Every family of operators under ops/. A test checks that none is missing.
#pragma once

#include <boost/hana/tuple.hpp>

#include <requant/ops/conversion/family.hpp>
#include <requant/ops/pointwise/family.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using builtin_families = boost::hana::tuple<conversion_family, pointwise_family>;

}  // namespace requant::ops::inline REQUANT_TARGET
