// The rules by which ONNX operators are read. Each runs once for a node, so they need no optimisation.
#include <requant/formats/onnx/import_rules.ipp>
