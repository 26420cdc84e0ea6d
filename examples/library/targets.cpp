// The passes and limits of each device.
#include <requant/targets/cadence/target.ipp>
