/* Tells a decoder's prompts from its steps, and leaves its cache out of what is kept, as
 * ort_harness/runner/hook/decoders.py does. */
#include "shim.h"

enum { FIRST_TOKEN = 1, NEXT_TOKEN = 2, MOST_NAME_BYTES = 128 };
typedef struct { int64_t sizes[MOST_RANK]; size_t rank; } Shape;

/* Of the sequence that this thread is decoding. Several sessions may take part. */
static _Thread_local uint64_t history;
static _Thread_local Tensor source; /* A sketch of the prompt's largest input of floats, such as an encoder's output. */
static _Thread_local const Session *started_by; /* Until the next call. */

static bool starts_with(const char *name, const char *start) { return name && !strncmp(name, start, strlen(start)); }
static bool is_past(const char *name) { return starts_with(name, "past"); }
static bool is_present(const char *name) { return starts_with(name, "present"); }
static bool is_mask(const char *name) { return name && !strcmp(name, "attention_mask"); }
static bool is_branch(const char *name) { return name && !strcmp(name, "use_cache_branch"); }

static bool ends_with(const char *name, const char *end) {
    return name && strlen(name) >= strlen(end) && !strcmp(name + strlen(name) - strlen(end), end);
}

static bool is_tokens(const char *name) { return ends_with(name, "input_ids") || ends_with(name, "inputs_embeds"); }

/* Also of a value on a device. The rank is 0 for what is no tensor. */
static Shape shape_of(void *value) {
    Shape shape = {0};
    void *info;
    if (!value || failed(ort.GetTensorTypeAndShape(value, &info))) return shape;
    ort.GetDimensionsCount(info, &shape.rank);
    ort.GetDimensions(info, shape.sizes, MOST_RANK);
    ort.ReleaseTensorTypeAndShapeInfo(info);
    return shape.rank <= MOST_RANK ? shape : (Shape){0};
}

static bool is_empty(void *value) {
    Shape shape = shape_of(value);
    for (size_t axis = 0; axis < shape.rank; axis++)
        if (!shape.sizes[axis]) return true;
    return !shape.rank;
}

/* What a call's inputs tell of its place. */
typedef struct { Shape tokens, mask; bool has_cache, is_cache_empty, is_cache_unused; } Signs;

static void read_sign(Signs *signs, const char *name, void *value) {
    if (is_tokens(name)) signs->tokens = shape_of(value);
    else if (is_mask(name)) signs->mask = shape_of(value);
    else if (is_past(name)) signs->has_cache = true, signs->is_cache_empty = is_empty(value);
    else if (is_branch(name)) {
        Tensor branch = read_tensor(name, value);
        signs->is_cache_unused = branch.size && !*(char *)branch.data;
    }
}

static Place place_by(const Signs *signs) {
    Shape tokens = signs->tokens, mask = signs->mask;
    if (tokens.rank < 2) return (Place){0};
    bool is_start = !signs->has_cache || signs->is_cache_empty || signs->is_cache_unused;
    /* A cache that is allocated whole is never empty. Its mask then covers only the new tokens. */
    is_start |= mask.rank && mask.sizes[mask.rank - 1] == tokens.sizes[1];
    return (Place){tokens.sizes[1] == 1 && !is_start ? NEXT_TOKEN : FIRST_TOKEN, is_start};
}

Place place_of(Values inputs, Names wanted, size_t many) {
    bool gives_cache = false;
    for (size_t i = 0; wanted && i < many && !gives_cache; i++) gives_cache = is_present(wanted[i]);
    if (!gives_cache) return (Place){0};
    Signs signs = {0};
    for (size_t i = 0; inputs.names && inputs.values && i < inputs.count; i++)
        if (!(signs.has_cache && is_past(inputs.names[i]))) read_sign(&signs, inputs.names[i], inputs.values[i]);
    return place_by(&signs);
}

/* The binding to which this thread last gave a decoder's input. */
static _Thread_local struct { void *binding; Signs signs; char first_of_cache[MOST_NAME_BYTES]; } bound;

void note_bound_input(void *binding, const char *name, void *value) {
    if (!(is_tokens(name) || is_mask(name) || is_past(name) || is_branch(name))) return;
    if (bound.binding != binding) memset(&bound, 0, sizeof bound), bound.binding = binding;
    if (is_past(name) && !*bound.first_of_cache) snprintf(bound.first_of_cache, MOST_NAME_BYTES, "%s", name);
    if (is_past(name) && strncmp(name, bound.first_of_cache, MOST_NAME_BYTES - 1)) return;
    read_sign(&bound.signs, name, value);
}

void forget_bound_inputs(void *binding) {
    if (bound.binding == binding) bound.binding = NULL;
}

Place place_of_binding(void *binding) {
    return bound.binding == binding && bound.signs.has_cache ? place_by(&bound.signs) : (Place){0};
}

bool is_replayed(const Session *session, Place place) {
    bool follows_another = started_by && started_by != session;
    started_by = place.is_start ? session : NULL;
    return place.is_start || follows_another;
}

static bool holds_floats(Tensor tensor) { return tensor.type && *tensor.type == 'f'; }

static void start_sequence(Tensors inputs) {
    Tensor largest = {0};
    for (Tensor *each = inputs.each; each < inputs.each + inputs.count; each++)
        if (holds_floats(*each) && !is_past(each->name) && each->size > largest.size) largest = *each;
    largest.name = "what the prompt read";
    free((char *)source.name), free(source.data);
    source = largest.size ? sketch_of(largest, &(uint64_t){0}) : (Tensor){0};
    history = FNV_START;
}

void leave_out_cache(Tensors *inputs, Place place, bool is_for_replay) {
    if (is_for_replay && !place.is_start) return;
    if (place.is_start) start_sequence(*inputs);
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        Tensor each = inputs->each[i];
        bool is_exact = place.phase == NEXT_TOKEN || !holds_floats(each);
        if (is_tokens(each.name) && is_exact) history = hashed(history, each.data, each.size);
        if (!is_past(each.name) || (is_for_replay && each.type && !each.size)) inputs->each[kept++] = each;
    }
    /* It takes the place of the cache that was left out. */
    if (!place.is_start && source.size && kept < inputs->count) inputs->each[kept++] = source;
    if (!is_for_replay) inputs->each[kept++] = (Tensor){"the tokens so far", "u1", {8}, 1, 1, 8, &history};
    inputs->count = kept;
}

Values without_cache(Values outputs) {
    const char **names = calloc(outputs.count + 1, sizeof *names);
    Values others = {names, calloc(outputs.count + 1, sizeof(void *))};
    for (size_t i = 0; outputs.values && i < outputs.count; i++)
        if (!is_present(outputs.names[i]))
            names[others.count] = outputs.names[i], others.values[others.count++] = outputs.values[i];
    return others;
}
