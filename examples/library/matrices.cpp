// The linear algebra of the refinements.
#include <requant/quantize/refine/matrices.ipp>
