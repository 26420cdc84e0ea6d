// The quantizer: conversion, and the choice of widths.
#include <requant/quantize/convert/converter.ipp>
#include <requant/quantize/convert/fold_qdq.ipp>
#include <requant/quantize/convert/ready_models.ipp>
#include <requant/quantize/precision/survey.ipp>
#include <requant/quantize/precision/widening.ipp>
#include <requant/quantize/quantize.ipp>
