/* Follows the inputs of each OrtIoBinding, which does not give them back. A timed process reads only a few shapes. */
#include "shim.h"

typedef struct Bound {
    void *binding;
    Tensor live; /* The binding keeps its memory alive, unless it has copied that to a device. */
    void *as_bound;
    struct Bound *next;
} Bound;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Bound *all_bound;
static bool keeps_inputs;

/* With the lock held. Without a name, all of the binding's. */
static void forget_inputs(void *binding, const char *name) {
    for (Bound **at = &all_bound, *each; (each = *at);) {
        if (each->binding == binding && (!name || !strcmp(each->live.name, name)))
            *at = each->next, free((char *)each->live.name), free(each->as_bound), free(each);
        else at = &each->next;
    }
}

static Status bind_input(void *binding, const char *name, void *value) {
    Status status = ort.BindInput(binding, name, value);
    if (!status) note_bound_input(binding, name, value);
    if (status || !keeps_inputs) return status;
    Bound *bound = malloc(sizeof *bound);
    Tensor live = read_tensor(strdup(name), value);
    void *as_bound = live.size ? memcpy(malloc(live.size), live.data, live.size) : NULL;
    pthread_mutex_lock(&lock);
    forget_inputs(binding, name);
    *bound = (Bound){binding, live, as_bound, all_bound}, all_bound = bound;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void forget_all(void *binding) {
    forget_bound_inputs(binding);
    if (!keeps_inputs) return;
    pthread_mutex_lock(&lock);
    forget_inputs(binding, NULL);
    pthread_mutex_unlock(&lock);
}

static void clear_inputs(void *binding) { forget_all(binding), ort.ClearBoundInputs(binding); }
static void release_binding(void *binding) { forget_all(binding), ort.ReleaseIoBinding(binding); }

Tensors bound_inputs(const Session *session, void *binding) {
    Tensors inputs = {malloc(sizeof(Tensor))};
    pthread_mutex_lock(&lock);
    for (Bound *each = all_bound; each; each = each->next) {
        if (each->binding != binding) continue;
        inputs.each = realloc(inputs.each, (inputs.count + 2) * sizeof(Tensor));
        inputs.each[inputs.count] = each->live;
        if (session->has_device) inputs.each[inputs.count].data = each->as_bound;
        inputs.count++;
    }
    pthread_mutex_unlock(&lock);
    return inputs;
}

Values bound_outputs(void *binding) {
    char *text, **names;
    size_t *lengths, count;
    Values outputs = {0};
    if (failed(ort.GetBoundOutputNames(binding, allocator, &text, &lengths, &count)) || !count) return outputs;
    if (!failed(ort.GetBoundOutputValues(binding, allocator, &outputs.values, &outputs.count)) && outputs.count) {
        outputs.names = (Names)(names = calloc(outputs.count, sizeof *names));
        const char *rest = text;
        for (size_t i = 0; i < outputs.count; rest += lengths[i++]) names[i] = strndup(rest, lengths[i]);
    }
    ort.AllocatorFree(allocator, text), ort.AllocatorFree(allocator, lengths);
    return outputs;
}

void release_bound_outputs(Values outputs) {
    if (!outputs.names) return;
    for (size_t i = 0; i < outputs.count; i++) free((char *)outputs.names[i]), ort.ReleaseValue(outputs.values[i]);
    free((void *)outputs.names), ort.AllocatorFree(allocator, outputs.values);
}

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void give_lock(void) { pthread_mutex_unlock(&lock); }

void watch_bindings(bool keeps_tensors) {
    keeps_inputs = keeps_tensors;
    pthread_atfork(take_lock, give_lock, give_lock);
    REPLACE(BindInput, bind_input);
    REPLACE(ClearBoundInputs, clear_inputs);
    REPLACE(ReleaseIoBinding, release_binding);
}
