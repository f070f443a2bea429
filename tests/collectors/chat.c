/* Decodes as `decoders.CHAT` does, through the C API. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *(*Entry)(void *, ...);
static Entry *api;
static void *allocator, *binding, *on_cpu;
#define CALL(place, ...) if (api[place](__VA_ARGS__)) exit(fprintf(stderr, "entry %d failed\n", place))

enum { FLOAT = 1, INT64 = 7, WORDS = 32 };

static void *row_of(const long *numbers, long count) {
    void *value;
    long *data;
    CALL(48, allocator, (long[]){1, count}, 2L, INT64, &value);
    CALL(51, value, &data);
    for (long i = 0; i < count; i++) data[i] = numbers ? numbers[i] : 1;
    return value;
}

static const char *inputs[] = {"input_ids", "attention_mask", "past_key_values.0.key"};
static const char *outputs[] = {"logits", "present.0.key"};
static void *session, *fed[3], *gave[2];
static int is_hopping;

static void *run(void *nothing) {
    gave[0] = gave[1] = NULL;
    if (binding) {
        void **bound;
        size_t many;
        for (int i = 0; i < 3; i++) CALL(136, binding, inputs[i], fed[i]);
        for (int i = 0; i < 2; i++) CALL(138, binding, outputs[i], on_cpu);
        CALL(133, session, NULL, binding);
        CALL(140, binding, allocator, &bound, &many);
        memcpy(gave, bound, sizeof gave);
    } else {
        CALL(9, session, NULL, inputs, fed, 3L, outputs, 2L, gave);
    }
    return nothing;
}

static void answer(long *tokens, long count) {
    void *cache;
    CALL(48, allocator, (long[]){1, 1, 0, 8}, 4L, FLOAT, &cache);
    for (long call = 0, length = count; call < 7; call++, length++, count = 1) {
        float *logits;
        pthread_t thread;
        fed[0] = row_of(tokens, count), fed[1] = row_of(NULL, length), fed[2] = cache;
        if (is_hopping) pthread_create(&thread, NULL, run, NULL), pthread_join(thread, NULL);
        else run(NULL);
        CALL(51, gave[0], &logits);
        logits += (count - 1) * WORDS, cache = gave[1], tokens[0] = 0;
        for (int word = 1; word < WORDS; word++)
            if (logits[word] > logits[tokens[0]]) tokens[0] = word;
        printf("%ld\n", tokens[0]);
    }
}

int main(int count, char **arguments) {
    void *library = dlopen(getenv("ORT_DYLIB_PATH"), RTLD_NOW), *env, *options;
    Entry *base = ((Entry *(*)(void))dlsym(library, "OrtGetApiBase"))();
    api = base[0]((void *)12);
    CALL(3, (void *)2, "chat", &env);
    CALL(78, &allocator);
    CALL(10, &options);
    CALL(24, options, 1);
    CALL(7, env, arguments[1], options, &session);
    CALL(69, NULL, 0, &on_cpu);
    if (count > 2 && !strcmp(arguments[2], "bound")) CALL(134, session, &binding);
    is_hopping = !strcmp(arguments[count - 1], "hopping");
    answer((long[]){3, 1, 4, 1, 5}, 5), answer((long[]){9}, 1), answer((long[]){2, 6, 5}, 3);
    api[95](session);
}
