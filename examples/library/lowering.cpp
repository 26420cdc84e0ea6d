// Lowering, and the rewrites that targets share.
#include <requant/for_target.ipp>
#include <requant/targets/common/recode.ipp>
#include <requant/targets/common/tiling.ipp>
#include <requant/targets/common/unify_scales.ipp>
#include <requant/targets/common/unroll.ipp>
#include <requant/targets/common/views.ipp>
#include <requant/targets/common/windows.ipp>
#include <requant/targets/lower.ipp>
