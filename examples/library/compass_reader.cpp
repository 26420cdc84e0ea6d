// Reading Compass IR.
#include <requant/compass/ir.ipp>
#include <requant/compass/ir/importer.ipp>
#include <requant/compass/ir/readers.ipp>
