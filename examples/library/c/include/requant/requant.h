/// @file
/// The C interface of requant, for C99 and for any language that can call it. docs/c.md is its guide.
///
/// A function that can fail returns a `requant_error`, which is null on success. It then writes what it makes through
/// its last argument; on failure it writes null there. No exception leaves the library, and it prints nothing.
///
/// Each object is freed by its own function, which takes null too. Objects may be freed in any order. Any number of
/// threads may use a model, a plan or a set of threads at once. A context or a result is for one thread at a time.
///
/// `options` are words of the command, such as `{"--scheme", "w4a8", NULL}`. A null list is an empty one.
#ifndef REQUANT_REQUANT_H
#define REQUANT_REQUANT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// @name Versions
/// @{

/// The version of this interface. It rises when something is added, and a program runs with any later library.
#define REQUANT_INTERFACE_VERSION 1

/// The `REQUANT_INTERFACE_VERSION` of the library that the program has loaded.
int requant_interface_version(void);

/// The release of that library, such as "1.2.0".
const char* requant_version(void);

/// @}
/// @name Errors
/// @{

/// Why a call failed. The caller frees it.
typedef struct requant_error requant_error;

/// The kinds of error.
enum requant_error_kind {
  REQUANT_BAD_INPUT = 1,      ///< a model, a file, a shape or data cannot be used, or is past a limit
  REQUANT_BAD_USAGE = 2,      ///< an argument or an option makes no sense, whatever the model is
  REQUANT_OUT_OF_MEMORY = 3,  ///< the system has refused memory
  REQUANT_STOPPED = 4         ///< a callback has returned something other than 0
};

/// A `requant_error_kind`, or 0 for null.
int requant_error_code(const requant_error* error);

/// Names the file, node or option, and then the cause. It lasts as long as the error, and is empty for null.
const char* requant_error_message(const requant_error* error);

/// Frees an error.
void requant_error_free(requant_error* error);

/// @}
/// @name Tensors
/// @{

/// The types of elements.
enum requant_type {
  REQUANT_FLOAT32 = 0,   ///< `float`
  REQUANT_FLOAT64 = 1,   ///< `double`
  REQUANT_FLOAT16 = 2,   ///< IEEE half precision
  REQUANT_BFLOAT16 = 3,  ///< the upper half of a `float`
  REQUANT_INT8 = 4,      ///< `int8_t`
  REQUANT_UINT8 = 5,     ///< `uint8_t`
  REQUANT_INT16 = 6,     ///< `int16_t`
  REQUANT_UINT16 = 7,    ///< `uint16_t`
  REQUANT_INT32 = 8,     ///< `int32_t`
  REQUANT_UINT32 = 9,    ///< `uint32_t`
  REQUANT_INT64 = 10,    ///< `int64_t`
  REQUANT_UINT64 = 11,   ///< `uint64_t`
  REQUANT_BOOL = 12      ///< a byte that is 0 or 1
};

/// The extents of a dense, row-major tensor.
typedef struct requant_shape {
  const int64_t* extents;  ///< in a model, -1 stands for a symbolic axis
  int32_t rank;            ///< in a model, -1 if it is not known
} requant_shape;

/// An input or an output. It lasts as long as the object that gave it. Later versions may add members at its end.
typedef struct requant_tensor_info {
  const char* name;     ///< as the model has it
  int32_t type;         ///< a `requant_type`
  requant_shape shape;  ///< as the model declares it, or as a plan has settled it
  size_t bytes;         ///< 0 if the shape is not settled
  float scale;          ///< real = scale * (code - zero_point); 0 unless the elements are codes with one scale
  int32_t zero_point;   ///< the code of 0
} requant_tensor_info;

/// @}
/// @name Models
/// @{

/// A float or quantized model. It never changes.
typedef struct requant_model requant_model;

/// Reads a .onnx, .rq, .tflite or .circle file, or Compass IR. It takes the options `--set`, `--raw`,
/// `--tflite-arithmetic` and `--memory-limit`.
requant_error* requant_model_load(const char* path, const char* const* options, requant_model** model);

/// The same for the contents of a file that is not Compass IR. The model does not refer to them.
requant_error* requant_model_from_bytes(const void* data, size_t bytes, const char* const* options,
                                        requant_model** model);

/// Writes the format that the extension names. It refuses to replace the file that the model was made from.
requant_error* requant_model_save(const requant_model* model, const char* path);

/// Makes a causal model take one frame a run, as `requant stream` does.
requant_error* requant_model_streaming_form(const requant_model* model, int64_t time_axis, requant_model** streaming);

/// How many inputs the model has.
size_t requant_model_input_count(const requant_model* model);

/// How many outputs it has.
size_t requant_model_output_count(const requant_model* model);

/// Null past the last input.
const requant_tensor_info* requant_model_input(const requant_model* model, size_t index);

/// Null past the last output.
const requant_tensor_info* requant_model_output(const requant_model* model, size_t index);

/// Frees a model.
void requant_model_free(requant_model* model);

/// @}
/// @name Threads
/// @{

/// Threads that plans and contexts may share. Results do not depend on them.
typedef struct requant_threads requant_threads;

/// Starts a pool of 1 to 1024 threads, of which the one that calls for a run is the first.
requant_error* requant_threads_create(size_t count, requant_threads** threads);

/// One piece of a job.
typedef void (*requant_task)(void* job, size_t task, size_t worker);

/// Calls `work(job, task, worker)` once for each task below `tasks`, and returns when all those calls have. `worker` is
/// below the count of threads, and no two calls that overlap in time share it.
typedef void (*requant_parallel_for)(void* user, size_t tasks, requant_task work, void* job);

/// Lends the library `count` of the program's own threads.
requant_error* requant_threads_borrow(size_t count, requant_parallel_for parallel_for, void* user,
                                      requant_threads** threads);

/// The threads end when no plan or context uses them any more.
void requant_threads_free(requant_threads* threads);

/// @}
/// @name Plans
/// @{

/// A model made ready for inputs of given shapes. It never changes, and any number of contexts may run it at once.
typedef struct requant_plan requant_plan;

/// Takes a shape for each input. With none, they are the model's own, and a symbolic first axis is 1. `threads` may be
/// null. It takes the options `--isa` and `--memory-limit`.
requant_error* requant_plan_create(const requant_model* model, const requant_shape* shapes, size_t shape_count,
                                   const requant_threads* threads, const char* const* options, requant_plan** plan);

/// Null past the last input.
const requant_tensor_info* requant_plan_input(const requant_plan* plan, size_t index);

/// Null past the last output, and for any output if shapes depend on data. `requant_context_output` then has them.
const requant_tensor_info* requant_plan_output(const requant_plan* plan, size_t index);

/// The memory that a context needs.
size_t requant_plan_arena_bytes(const requant_plan* plan);

/// Frees a plan.
void requant_plan_free(requant_plan* plan);

/// @}
/// @name Contexts
/// @{

/// The memory and the streaming state of one user of a plan. A run allocates nothing, unless shapes depend on data.
typedef struct requant_context requant_context;

/// What the address of an arena is a multiple of.
#define REQUANT_ARENA_ALIGNMENT 64

/// `threads` may be null, or as many as the plan had, or fewer. `arena` is null, or memory that outlives the context.
requant_error* requant_context_create(const requant_plan* plan, const requant_threads* threads, void* arena,
                                      size_t arena_bytes, requant_context** context);

/// Memory that the library reads.
typedef struct requant_const_buffer {
  const void* data;  ///< the first byte
  size_t bytes;      ///< how many there are
} requant_const_buffer;

/// Memory that is to be written.
typedef struct requant_buffer {
  void* data;    ///< the first byte
  size_t bytes;  ///< how many there are
} requant_buffer;

/// Runs on the caller's buffers: one for each input and each output, of exactly its size. A quantized model refuses
/// NaN.
requant_error* requant_context_run(requant_context* context, const requant_const_buffer* inputs, size_t input_count,
                                   const requant_buffer* outputs, size_t output_count);

/// Tells where to write an input for `requant_context_run_in_place`. That place stays, and so does what it holds.
requant_error* requant_context_input(requant_context* context, size_t index, requant_buffer* place);

/// Runs, and copies nothing.
requant_error* requant_context_run_in_place(requant_context* context);

/// An output of the last run, and its shape unless `shape` is null. Both last until the next run.
requant_error* requant_context_output(const requant_context* context, size_t index, requant_shape* shape,
                                      requant_const_buffer* place);

/// All that a streaming model remembers, until the next run. A copy of it can be restored.
requant_const_buffer requant_context_state(requant_context* context);

/// Takes up the stream of any context of the same model, input shapes and release of the library.
requant_error* requant_context_restore(requant_context* context, const void* state, size_t bytes);

/// Starts a new stream.
void requant_context_reset(requant_context* context);

/// Frees a context.
void requant_context_free(requant_context* context);

/// @}
/// @name Quantizing
/// @{

/// One input of one sample.
typedef struct requant_array {
  const char* name;     ///< of the input
  int32_t type;         ///< a `requant_type`; any will do whose numbers the input's type can hold
  requant_shape shape;  ///< that of the whole input
  const void* data;     ///< may stay null for an input that `--carry` feeds
} requant_array;

/// Hands over sample `index`, and returns 0. Each of `inputs` comes with the input's name, type and shape, in which a
/// symbolic axis is 1. Set its `data`, and its type and shape where they differ. That memory is copied before the next
/// call. Samples are asked for over several passes, and have to be the same each time.
typedef int (*requant_read_sample)(void* user, size_t index, requant_array* inputs, size_t input_count);

/// Samples like those that the model will meet.
typedef struct requant_samples {
  size_t count;              ///< how many there are
  requant_read_sample read;  ///< called on the thread that quantizes
  void* user;                ///< given to `read`
} requant_samples;

/// Is told how far a stage of the work has come, on the thread that quantizes. It returns 0 to go on.
typedef int (*requant_progress)(void* user, const char* stage, size_t done, size_t total);

/// A quantized model, and how near it is to the float one.
typedef struct requant_result requant_result;

/// Does what `requant quantize` does, with any of its options. `samples` takes the place of `--calib`, and `-o` is not
/// needed. `samples` and `progress` may be null; `user` is given to `progress`.
requant_error* requant_quantize(const requant_model* model, const requant_samples* samples, const char* const* options,
                                requant_progress progress, void* user, requant_result** result);

/// The quantized model. It lasts as long as the result, and is not to be freed.
const requant_model* requant_result_model(const requant_result* result);

/// The SQNR of the worst output, in decibels. NaN if there were no samples to judge on.
double requant_result_sqnr_db(const requant_result* result);

/// What the command prints of the result, as lines of text.
const char* requant_result_summary(const requant_result* result);

/// One of the reasons why the model may not serve. Null past the last.
const char* requant_result_warning(const requant_result* result, size_t index);

/// Frees a result.
void requant_result_free(requant_result* result);

/// @}

#ifdef __cplusplus
}
#endif

#endif
