// Metrics, evaluation and reports.
#include <requant/evaluate/clipping.ipp>
#include <requant/evaluate/evaluate.ipp>
#include <requant/evaluate/feedback.ipp>
#include <requant/evaluate/layer_dump.ipp>
#include <requant/evaluate/metrics.ipp>
#include <requant/evaluate/report.ipp>
