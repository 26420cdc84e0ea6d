// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/normalisation/normalisation.hpp>
#include <requant/ops/normalisation/softmax.hpp>
