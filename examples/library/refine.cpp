// The refinements.
#include <requant/quantize/finetune.ipp>
#include <requant/quantize/precision/search_remedies.ipp>
#include <requant/quantize/refinements.ipp>
