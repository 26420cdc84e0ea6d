// Files, and the samples in them.
#include <requant/data/data_files.ipp>
#include <requant/data/label_file.ipp>
#include <requant/data/model_inputs.ipp>
#include <requant/data/numpy.ipp>
#include <requant/data/sample_files.ipp>
#include <requant/data/sample_writer.ipp>
#include <requant/data/tensor_files.ipp>
#include <requant/files/file.ipp>
#include <requant/files/output_file.ipp>
#include <requant/files/protected_inputs.ipp>
#include <requant/files/system.ipp>
