// Shape inference, and facts about whole models.
#include <requant/analysis/annotate.ipp>
#include <requant/analysis/infer.ipp>
#include <requant/analysis/summary.ipp>
#include <requant/analysis/symbolic.ipp>
