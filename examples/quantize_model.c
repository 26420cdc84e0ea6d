// Quantizes the example's model through the C interface, and runs it.
//
//   quantize_model FOLDER [OUTPUT]    FOLDER is examples/fashion; OUTPUT gets the quantized model
#include <requant/requant.h>
#include <stdio.h>
#include <stdlib.h>

enum { pixels = 28 * 28, classes = 10, image_count = 128 };

static unsigned char images[image_count][pixels];

static void check(requant_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", requant_error_message(error));
  requant_error_free(error);
  exit(EXIT_FAILURE);
}

// A .npy file ends with its elements.
static void read_images(const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, -(long)sizeof images, SEEK_END) != 0 || fread(images, sizeof images, 1, file) != 1) {
    fprintf(stderr, "%s: cannot read %d images\n", path, image_count);
    exit(EXIT_FAILURE);
  }
  fclose(file);
}

static int read_sample(void* user, size_t index, requant_array* inputs, size_t input_count) {
  (void)user;
  (void)input_count;
  inputs[0].data = images[index];
  return 0;
}

static requant_result* quantize(const char* path) {
  requant_model* model;
  check(requant_model_load(path, NULL, &model));

  const requant_samples samples = {image_count, read_sample, NULL};
  const char* const options[] = {"--integer-only", "--threads", "2", NULL};
  requant_result* result;
  check(requant_quantize(model, &samples, options, NULL, NULL, &result));
  requant_model_free(model);
  return result;
}

static void run(const requant_model* model, const unsigned char* image, float* scores) {
  requant_plan* plan;
  requant_context* context;
  check(requant_plan_create(model, NULL, 0, NULL, NULL, &plan));
  check(requant_context_create(plan, NULL, NULL, 0, &context));

  const requant_const_buffer input = {image, pixels};
  const requant_buffer output = {scores, classes * sizeof(float)};
  check(requant_context_run(context, &input, 1, &output, 1));

  requant_context_free(context);
  requant_plan_free(plan);
}

int main(int count, char** words) {
  if (count < 2) {
    fprintf(stderr, "usage: %s FOLDER [OUTPUT]\n", words[0]);
    return EXIT_FAILURE;
  }
  char path[4096];
  snprintf(path, sizeof path, "%s/calibration.npy", words[1]);
  read_images(path);
  snprintf(path, sizeof path, "%s/model.onnx", words[1]);
  requant_result* result = quantize(path);
  if (count > 2) check(requant_model_save(requant_result_model(result), words[2]));

  float scores[classes];
  run(requant_result_model(result), images[0], scores);
  printf("%.1f dB\n", requant_result_sqnr_db(result));
  for (int i = 0; i < classes; ++i) {
    printf("%.9g\n", (double)scores[i]);
  }
  requant_result_free(result);
  return EXIT_SUCCESS;
}
