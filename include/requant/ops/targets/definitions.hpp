// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/targets/ethos_u.hpp>
#include <requant/ops/targets/im2row.hpp>
#include <requant/ops/targets/special_cases.hpp>
