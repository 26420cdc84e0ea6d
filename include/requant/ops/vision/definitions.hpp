// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/vision/bins.hpp>
#include <requant/ops/vision/grid_sample.hpp>
#include <requant/ops/vision/morphology.hpp>
#include <requant/ops/vision/patches.hpp>
#include <requant/ops/vision/regions.hpp>
#include <requant/ops/vision/suppression.hpp>
