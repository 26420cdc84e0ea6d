// Writing Compass IR, and the target `zhouyi`.
#include <requant/compass/ir/exporter.ipp>
#include <requant/compass/ir/writers.ipp>
#include <requant/compass/layers.ipp>
#include <requant/compass/zhouyi/target.ipp>
