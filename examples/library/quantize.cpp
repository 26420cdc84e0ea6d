// The quantizer: conversion, and the choice of widths.
#include <requant/quantize/convert/converter.ipp>
#include <requant/quantize/convert/fold_qdq.ipp>
#include <requant/quantize/convert/ready_models.ipp>
#include <requant/quantize/precision/search.ipp>
#include <requant/quantize/precision/search_budgets.ipp>
#include <requant/quantize/precision/search_ranges.ipp>
#include <requant/quantize/precision/sensitivity.ipp>
#include <requant/quantize/quantize.ipp>
