/* `scenes LIBRARY SCENE` loads ONNX Runtime as Rust's `ort` crate does, and uses it in one of several ways.
 * The models negate four floats. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *(*Entry)(void *, ...);
static Entry *api;
static void *library, *env, *options, *allocator, *shared;
static const char *x = "x", *y = "y";

#define CALL(place, ...) if (api[place](__VA_ARGS__)) exit(fprintf(stderr, "entry %d failed\n", place))

static void *session(const char *model) { void *made; CALL(7, env, model, options, &made); return made; }

static void *tensor(float value) {
    void *made; float *data;
    CALL(48, allocator, (long[]){4}, 1L, 1, &made);
    CALL(51, made, &data);
    for (int i = 0; i < 4; i++) data[i] = value;
    return made;
}

static void run(void *session, int calls, float value) {
    for (void *input = tensor(value), *output; calls--; api[96](output)) {
        output = NULL;
        CALL(9, session, NULL, &x, &input, 1L, &y, 1L, &output);
    }
}

static void *caller(void *value) { run(shared, 60, (long)value); return NULL; }
static void answered(void *done, void **outputs, size_t count, void *status) { sem_post(done); }

static void every_way(void) {
    static char bytes[4096];
    size_t size = fread(bytes, 1, sizeof bytes, fopen("b.onnx", "r"));
    void *from_bytes, *weights, *sharing, *sharing_bytes, *binding, *input = tensor(2), *output = NULL;
    CALL(24, options, 2);
    CALL(8, env, bytes, size, options, &from_bytes);
    CALL(166, &weights);
    CALL(168, env, "a \"é\".onnx", NULL, weights, &sharing);
    CALL(169, env, bytes, size, options, weights, &sharing_bytes);
    run(sharing_bytes, 3, 1);
    CALL(134, sharing, &binding);
    CALL(136, binding, x, tensor(5));
    CALL(137, binding, y, tensor(0));
    for (int i = 0; i < 2; i++) CALL(133, sharing, NULL, binding);
    sem_t done;
    sem_init(&done, 0, 0);
    CALL(260, from_bytes, NULL, &x, &input, 1L, &y, 1L, &output, answered, &done);
    sem_wait(&done);
    if (!api[9](from_bytes, NULL, &y, &input, 1L, &y, 1L, &output)) exit(1);
}

static void threads(void) {
    pthread_t callers[3];
    shared = session("a.onnx");
    for (long i = 0; i < 3; i++) pthread_create(&callers[i], NULL, caller, (void *)(3 - i));
    for (int i = 0; i < 3; i++) pthread_join(callers[i], NULL);
}

static void workers(void) {
    void *inherited = session("a.onnx");
    for (int i = 0; i < 2; i++)
        if (!fork()) run(inherited, 4000, 1), run(session("b.onnx"), 1, 1), _exit(0);
    while (wait(NULL) > 0) {}
}

static void server(void) {
    int ready[2];
    char sign;
    if (pipe(ready)) exit(1);
    pid_t child = fork();
    if (!child) for (run(session("a.onnx"), 7, 1), sign = write(ready[1], "", 1);;) pause();
    int status = read(ready[0], &sign, 1);
    kill(child, SIGTERM), wait(&status);
    exit(WTERMSIG(status) != SIGTERM);
}

static void own_profile(void) {
    char *path;
    CALL(14, options, "mine");
    void *profiled = session("a.onnx");
    run(profiled, 120, 1);
    CALL(110, profiled, allocator, &path);
    if (strncmp(path, "mine", 4) || unlink(path)) exit(1);
}

static void providers(void) {
    void *clone;
    Entry append_cuda = dlsym(library, "OrtSessionOptionsAppendExecutionProvider_CUDA");
    CALL(130, options, "session.disable_prepacking", "1");
    CALL(12, options, &clone);
    if (!append_cuda(options, 0)) exit(1);
    run(session("a.onnx"), 1, 1);
    options = clone;
    run(session("b.onnx"), 1, 1);
}

static void reloads(void) {
    for (int i = 0; i < 20; i++) shared = session("a.onnx"), run(shared, 3, 1), api[95](shared);
}

static void rebound(void) {
    void *made = session("a.onnx"), *binding, *input = tensor(1), *unmade;
    float *data;
    CALL(134, made, &binding);
    CALL(136, binding, x, input);
    CALL(137, binding, y, tensor(0));
    CALL(51, input, &data);
    for (int i = 0; i < 3; i++, ++*data) CALL(133, made, NULL, binding);
    if (!api[7](env, "absent.onnx", options, &unmade)) exit(1);
}

static void too_new(void) { api[294](NULL); }

int main(int count, char **words) {
    library = dlopen(getenv(words[1]) ?: words[1], RTLD_LAZY);
    Entry *(**base)(unsigned) = ((void *(*)(void))dlsym(library, "OrtGetApiBase"))();
    api = (*base)(24);
    CALL(3, (void *)3, "scenes", &env);
    CALL(78, &allocator);
    CALL(10, &options);
    CALL(24, options, 1);
#define SCENE(name) if (!strcmp(words[2], #name)) name();
    SCENE(every_way) SCENE(threads) SCENE(workers) SCENE(server) SCENE(own_profile) SCENE(providers) SCENE(reloads)
    SCENE(rebound) SCENE(too_new)
}
