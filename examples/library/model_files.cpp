// Loading and saving a model by its file's extension.
#include <requant/model_files.ipp>
