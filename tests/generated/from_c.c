/* Calls three generated models from C99, and compares them with what the interpreter recorded. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fashion.h"
#include "lookup.h"
#include "stream.h"

static int failures = 0;

static void expect(bool holds, const char* what) {
  if (holds) return;
  printf("FAILED: %s\n", what);
  ++failures;
}

static bool read_record(FILE* file, void* input, size_t input_bytes, void* output, size_t output_bytes) {
  return file != NULL && fread(input, input_bytes, 1, file) == 1 && fread(output, output_bytes, 1, file) == 1;
}

static void check_fashion(void) {
  static fashion_model_input_0_t image[FASHION_MODEL_INPUT_0_SIZE];
  float recorded[FASHION_MODEL_OUTPUT_0_SIZE];
  FILE* file = fopen("fashion.bin", "rb");
  int runs = 0;
  for (; read_record(file, image, sizeof image, recorded, sizeof recorded); ++runs) {
    float scores[FASHION_MODEL_OUTPUT_0_SIZE];
    fashion_model_run(image, scores);
    expect(memcmp(scores, recorded, sizeof scores) == 0, "the scores have the interpreter's bits");
  }
  expect(runs > 0, "there are images");
  if (file != NULL) fclose(file);
}

/* The static arena takes each frame twice, which must not show in the caller's. */
static void check_stream(void) {
  const size_t bytes = stream_model_arena_bytes();
  char* memory = malloc(bytes + 1);
  expect(stream_model_make_arena(memory + 1, bytes - 1) == NULL, "too little memory gives no arena");
  stream_model_arena* arena = stream_model_make_arena(memory + 1, bytes);

  stream_model_input_0_t frame[STREAM_MODEL_INPUT_0_SIZE];
  stream_model_output_0_t recorded[STREAM_MODEL_OUTPUT_0_SIZE];
  stream_model_output_0_t result[STREAM_MODEL_OUTPUT_0_SIZE];
  int runs = 0;
  for (int pass = 0; pass < 2; ++pass) {
    FILE* file = fopen("stream.bin", "rb");
    for (; read_record(file, frame, sizeof frame, recorded, sizeof recorded); ++runs) {
      expect(stream_model_run_in(arena, frame, result), "a frame is taken");
      expect(memcmp(result, recorded, sizeof result) == 0, "a stream in the caller's arena has the interpreter's bits");
      stream_model_run(frame, result);
      stream_model_run(frame, result);
    }
    if (file != NULL) fclose(file);
    stream_model_reset_in(arena);
  }
  expect(runs > 0, "there are frames");

  FILE* file = fopen("stream.bin", "rb");
  stream_model_reset();
  expect(read_record(file, frame, sizeof frame, recorded, sizeof recorded) && stream_model_run(frame, result) &&
             memcmp(result, recorded, sizeof result) == 0,
         "the static arena starts again");
  if (file != NULL) fclose(file);
  free(memory);
}

/* Its table is 10, 20, 30. */
static void check_lookup(void) {
  const int64_t shape[LOOKUP_MODEL_OUTPUT_0_RANK] = LOOKUP_MODEL_OUTPUT_0_SHAPE;
  const int32_t tokens[] = {1, -1};
  const int32_t outside[] = {1, 3};
  int64_t found[LOOKUP_MODEL_OUTPUT_0_SIZE];
  expect(shape[0] == 2, "the shape is given");
  expect(strcmp(LOOKUP_MODEL_INPUT_0_NAME, "*/ \"?\?/\n#error $name") == 0, "a name stays text");
  expect(lookup_model_run(tokens, found) && found[0] == 20 && found[1] == 30, "tokens are looked up");
  expect(!lookup_model_run(outside, found), "a token outside the table is refused");
}

int main(void) {
  check_fashion();
  check_stream();
  check_lookup();
  printf("%d checks failed\n", failures);
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
