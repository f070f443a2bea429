/* Plays a scenario in C. program.py takes the same arguments, and conftest.py says what they mean. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *(*Entry)(void *, ...);
static Entry *api;
#define CALL(place, ...) if (api[place](__VA_ARGS__)) exit(fprintf(stderr, "entry %d failed\n", place))

enum { WIDTH = 64, MOST = 16 };
static int items, callers, reload_every, from_memory, leaked_bytes, asks_for_cuda, model_count;
static char *disabled_optimisers, *models[MOST];
static void *library, *env, *allocator, *sessions[MOST], *volatile leaked;

static void *open_session(const char *model) {
    static char bytes[1 << 20];
    void *options, *session;
    CALL(10, &options);
    CALL(24, options, 1);
    if (*disabled_optimisers) CALL(130, options, "optimization.disable_specified_optimizers", disabled_optimisers);
    if (asks_for_cuda) ((Entry)dlsym(library, "OrtSessionOptionsAppendExecutionProvider_CUDA"))(options, 0);
    if (from_memory) {
        CALL(8, env, bytes, fread(bytes, 1, sizeof bytes, fopen(model, "r")), options, &session);
    } else {
        CALL(7, env, model, options, &session);
    }
    api[100](options);
    return session;
}

static void call(void *session, int item) {
    const char *x = "x", *y = "y";
    void *input, *output = NULL;
    float *values;
    CALL(48, allocator, (long[]){1, WIDTH}, 2L, 1, &input);
    CALL(51, input, &values);
    for (int i = 0; i < WIDTH; i++) values[i] = item + 1 + i / 7.0;
    CALL(9, session, NULL, &x, &input, 1L, &y, 1L, &output);
    api[96](input), api[96](output);
}

static void *call_all(void *first) {
    for (int item = (long)first; item < items; item += callers) {
        for (int place = 0; place < model_count; place++) {
            if (reload_every && item && item % reload_every == 0) {
                api[95](sessions[place]);
                sessions[place] = open_session(models[place]);
            }
            call(sessions[place], item);
        }
        leaked = memset(malloc(leaked_bytes), 1, leaked_bytes);
    }
    return NULL;
}

int main(int count, char **words) {
    int *numbers[] = {&items, &callers, &reload_every, &from_memory, &leaked_bytes, &asks_for_cuda};
    for (int i = 0; i < 6; i++) *numbers[i] = atoi(words[i + 1]);
    disabled_optimisers = words[7];
    for (char *rest = getenv("MODELS"); rest;) models[model_count++] = strsep(&rest, ":");

    library = dlopen("libonnxruntime.so", RTLD_LAZY);
    Entry *(**base)(unsigned) = ((void *(*)(void))dlsym(library, "OrtGetApiBase"))();
    api = (*base)(12);
    CALL(3, (void *)3, "program", &env);
    CALL(78, &allocator);
    for (int place = 0; place < model_count; place++) sessions[place] = open_session(models[place]);
    if (callers == 1) {
        call_all(0);
        return 0;
    }
    pthread_t threads[MOST];
    for (long first = callers - 1; first >= 0; first--) pthread_create(&threads[first], NULL, call_all, (void *)first);
    for (int i = 0; i < callers; i++) pthread_join(threads[i], NULL);
}
