// The refinements that learn, and the gradients that they need.
#include <requant/quantize/refine/learned/methods.ipp>
