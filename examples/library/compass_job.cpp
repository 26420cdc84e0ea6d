// The job of a Compass configuration.
#include <requant/compass/job.ipp>
#include <requant/compass/job/job_options.ipp>
#include <requant/compass/job/name_pattern.ipp>
#include <requant/compass/refinements.ipp>
