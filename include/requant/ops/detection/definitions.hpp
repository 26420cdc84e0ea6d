// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/detection/anchors.hpp>
#include <requant/ops/detection/crops.hpp>
#include <requant/ops/detection/filters.hpp>
#include <requant/ops/detection/keypoints.hpp>
#include <requant/ops/detection/proposals.hpp>
#include <requant/ops/detection/yolo.hpp>
