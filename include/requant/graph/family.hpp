// A list of operators.
#pragma once

#include <boost/hana/fwd/tuple.hpp>
#include <boost/hana/fwd/type.hpp>

namespace requant {

/// A Hana list of operators, which are registered together. To make one, include runtime/register.hpp.
template <class... Operators>
using family = boost::hana::tuple<boost::hana::basic_type<Operators>...>;

}  // namespace requant
