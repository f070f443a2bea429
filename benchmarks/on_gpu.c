/* Runs the built-in pipeline's last model through the C API, and fails unless every node is on the GPU. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "onnxruntime_c_api.h"

#define CHECK(call) \
  for (OrtStatus *status = (call); status;) return fprintf(stderr, "%s\n", ort->GetErrorMessage(status)), 1

int main(int count, char **arguments) {
  void *library = dlopen("libonnxruntime.so", RTLD_NOW);
  if (count != 2 || !library) return fprintf(stderr, "usage: on_gpu MODEL (%s)\n", dlerror()), 2;
  const OrtApiBase *(*base)(void) = dlsym(library, "OrtGetApiBase");
  const OrtApi *ort = base()->GetApi(ORT_API_VERSION);
  OrtEnv *env;
  OrtSessionOptions *options;
  OrtCUDAProviderOptionsV2 *cuda;
  OrtSession *session;
  CHECK(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "on_gpu", &env));
  CHECK(ort->CreateSessionOptions(&options));
  CHECK(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  CHECK(ort->CreateCUDAProviderOptions(&cuda));
  CHECK(ort->SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda));
  CHECK(ort->CreateSession(env, arguments[1], options, &session));

  OrtAllocator *allocator;
  OrtValue *input, *output = NULL;
  float *values;
  const int64_t shape[] = {1, 3, 640, 640};
  const char *inputs[] = {"square"}, *outputs[] = {"scores"};
  CHECK(ort->GetAllocatorWithDefaultOptions(&allocator));
  CHECK(ort->CreateTensorAsOrtValue(allocator, shape, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  CHECK(ort->GetTensorMutableData(input, (void **)&values));
  for (int at = 0; at < 3 * 640 * 640; at++) values[at] = at % 255 / 255.0f;
  CHECK(ort->Run(session, NULL, inputs, (const OrtValue *const *)&input, 1, outputs, 1, &output));
  CHECK(ort->GetTensorMutableData(output, (void **)&values));
  double sum = 0;
  for (int at = 0; at < 96; at++) sum += values[at];
  printf("on the GPU, the scores add up to %.1f\n", sum);
  ort->ReleaseValue(output);
  ort->ReleaseSession(session);
  return 0;
}
