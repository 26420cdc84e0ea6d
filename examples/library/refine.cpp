// The refinements.
#include <requant/quantize/finetune.ipp>
#include <requant/quantize/refinements.ipp>
