/* A stand-in for a C, C++ or Rust service: each model gets a session, and a thread that calls it.
 *
 *     two_sessions [--cuda] CALLS MODEL MODEL
 *
 * A model has one input of floats. A real program includes onnxruntime_c_api.h, which wheels do not ship, so this one
 * calls the entries of the OrtApi table by their places. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GetErrorMessage = 2, CreateEnv = 3, CreateSession = 7, Run = 9, CreateSessionOptions = 10,
    SetIntraOpNumThreads = 24, SessionGetInputTypeInfo = 33, SessionGetInputName = 36, SessionGetOutputName = 37,
    CreateTensorAsOrtValue = 48, GetTensorMutableData = 51, CastTypeInfoToTensorInfo = 55, GetDimensionsCount = 61,
    GetDimensions = 62, GetAllocatorWithDefaultOptions = 78, ReleaseEnv = 92, ReleaseSession = 95, ReleaseValue = 96,
    AppendCuda = 204, CreateCUDAProviderOptions = 205,
};
enum { API_VERSION = 12, WARNINGS = 2, FLOATS = 1 };

typedef void *(*Entry)(void *, ...);
typedef struct { const Entry *(*GetApi)(uint32_t version); } OrtApiBase;
const OrtApiBase *OrtGetApiBase(void);

static const Entry *api;
static void *env, *allocator;
static int calls, wants_cuda;

static void check(void *status) {
    if (!status) return;
    fprintf(stderr, "%s\n", (char *)api[GetErrorMessage](status));
    exit(1);
}

static void *open_session(const char *model) {
    void *options, *cuda, *session;
    check(api[CreateSessionOptions](&options));
    check(api[SetIntraOpNumThreads](options, 1));
    /* As many programs do, it goes on with the CPU where CUDA is refused. */
    if (wants_cuda && !api[CreateCUDAProviderOptions](&cuda)) api[AppendCuda](options, cuda);
    check(api[CreateSession](env, model, options, &session));
    return session;
}

static void *make_input(void *session) {
    void *type, *tensor_type, *input;
    size_t rank, count = 1;
    int64_t shape[8];
    float *values;
    check(api[SessionGetInputTypeInfo](session, (size_t)0, &type));
    check(api[CastTypeInfoToTensorInfo](type, &tensor_type));
    check(api[GetDimensionsCount](tensor_type, &rank));
    check(api[GetDimensions](tensor_type, shape, rank));
    for (size_t axis = 0; axis < rank; axis++) count *= shape[axis] = shape[axis] > 0 ? shape[axis] : 1;
    check(api[CreateTensorAsOrtValue](allocator, shape, rank, FLOATS, &input));
    check(api[GetTensorMutableData](input, &values));
    for (size_t at = 0; at < count; at++) values[at] = at * 37 % 101 / 50.0f - 1;
    return input;
}

static void *serve(void *model) {
    void *session = open_session(model), *input = make_input(session);
    char *input_name, *output_name;
    check(api[SessionGetInputName](session, (size_t)0, allocator, &input_name));
    check(api[SessionGetOutputName](session, (size_t)0, allocator, &output_name));
    for (int call = 0; call < calls; call++) {
        void *output = NULL;
        check(api[Run](session, NULL, &input_name, &input, (size_t)1, &output_name, (size_t)1, &output));
        api[ReleaseValue](output);
    }
    api[ReleaseValue](input);
    api[ReleaseSession](session);
    return NULL;
}

int main(int count, char **words) {
    wants_cuda = count > 1 && !strcmp(words[1], "--cuda");
    if (count != 4 + wants_cuda) return fputs("usage: two_sessions [--cuda] CALLS MODEL MODEL\n", stderr), 2;
    words += wants_cuda;
    calls = atoi(words[1]);
    api = OrtGetApiBase()->GetApi(API_VERSION);
    check(api[CreateEnv]((void *)WARNINGS, "two_sessions", &env));
    check(api[GetAllocatorWithDefaultOptions](&allocator));
    pthread_t threads[2];
    for (int each = 0; each < 2; each++) pthread_create(&threads[each], NULL, serve, words[2 + each]);
    for (int each = 0; each < 2; each++) pthread_join(threads[each], NULL);
    api[ReleaseEnv](env);
    printf("%d calls of each model\n", calls);
    return 0;
}
