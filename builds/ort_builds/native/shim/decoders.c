/* Tells a decoder's prompts from its steps, and leaves its cache out of what is kept, as
 * ort_harness/runner/hook/decoders.py and sequences.py do. */
#include "shim.h"

enum { FIRST_TOKEN = 1, NEXT_TOKEN = 2, MOST_NAME_BYTES = 128, MOST_MARKED_BYTES = 1 << 24 };
typedef struct { int64_t sizes[MOST_RANK]; size_t rank; } Shape;

/* Up to the end of one call. Several sessions may take part. None is freed, since any cache may be fed again. */
struct Sequence {
    uint64_t history;
    const Tensor *source; /* A sketch of the prompt's largest input of floats, such as an encoder's output. */
    uint64_t cache; /* The mark of the one that the call gave. */
    Sequence *next;
};
static Sequence *_Atomic by_cache[4093];
static _Thread_local const Sequence *of_this_thread;
static _Thread_local const Session *started_by; /* Until the next call. */

static bool starts_with(const char *name, const char *start) { return name && !strncmp(name, start, strlen(start)); }
static bool is_of_the_cache(const char *name, const char *start) { return starts_with(name, start) && !strstr(name, "len"); }
static bool is_of_the_encoder(const char *name) { return strstr(name, "encoder") || strstr(name, "cross"); }
static bool is_past(const char *name) { return is_of_the_cache(name, "past"); }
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

/* A hash of its tensor whose name comes last, or 0. */
static uint64_t mark_of_cache(Tensors tensors, const char *start) {
    Tensor last = {""};
    for (Tensor *each = tensors.each; each < tensors.each + tensors.count; each++) {
        bool grows = is_of_the_cache(each->name, start) && !is_of_the_encoder(each->name);
        if (grows && strcmp(each->name, last.name) > 0) last = *each;
    }
    return last.size && last.size <= MOST_MARKED_BYTES ? hashed(FNV_START, last.data, last.size) : 0;
}

void note_cache(Sequence *sequence, Values outputs) {
    Tensors tensors = read_tensors(outputs);
    if ((sequence->cache = mark_of_cache(tensors, "present"))) {
        Sequence *_Atomic *first = &by_cache[sequence->cache % COUNT(by_cache)];
        sequence->next = *first;
        while (!atomic_compare_exchange_weak(first, &sequence->next, sequence)) {}
    }
    free(tensors.each);
}

static Sequence started(Tensors inputs) {
    Tensor largest = {0}, *source = NULL;
    for (Tensor *each = inputs.each; each < inputs.each + inputs.count; each++)
        if (holds_floats(*each) && !is_past(each->name) && each->size > largest.size) largest = *each;
    largest.name = "what the prompt read";
    if (largest.size) *(source = malloc(sizeof *source)) = sketch_of(largest, &(uint64_t){0});
    return (Sequence){FNV_START, source};
}

static Sequence continued(Tensors inputs) {
    uint64_t cache = mark_of_cache(inputs, "past");
    const Sequence *found = by_cache[cache % COUNT(by_cache)];
    while (found && found->cache != cache) found = found->next;
    found = found ?: of_this_thread;
    return found ? (Sequence){found->history, found->source} : (Sequence){FNV_START};
}

void leave_out_cache(Tensors *inputs, Place *place, bool is_for_replay) {
    if (is_for_replay && !place->is_start) return;
    Sequence *sequence = malloc(sizeof *sequence);
    *sequence = place->is_start ? started(*inputs) : continued(*inputs);
    of_this_thread = place->sequence = sequence;
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        Tensor each = inputs->each[i];
        bool is_exact = place->phase == NEXT_TOKEN || !holds_floats(each);
        if (is_tokens(each.name) && is_exact) sequence->history = hashed(sequence->history, each.data, each.size);
        if (!is_past(each.name) || (is_for_replay && each.type && !each.size)) inputs->each[kept++] = each;
    }
    /* It takes the place of the cache that was left out. */
    if (!place->is_start && sequence->source && kept < inputs->count) inputs->each[kept++] = *sequence->source;
    if (!is_for_replay) inputs->each[kept++] = (Tensor){"the tokens so far", "u1", {8}, 1, 1, 8, &sequence->history};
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
