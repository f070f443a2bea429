/* Saves a bounded sample of each session's calls, for ort_harness/program/native_reports.py. No such process is timed.
 * A call's file holds a line of JSON for each tensor, and then its bytes. Only numbers in host memory are read. */
#include "shim.h"

#include <sys/syscall.h>

/* After the first calls, only those with new inputs count, and only for outputs. */
enum { FIRST_CALLS = 32, MOST_CALLS = 500, MOST_BYTES = 1 << 26, MOST_RANK = 32 };

/* By ONNXTensorElementDataType, numpy's name. The digit is the size. */
static const char *const TYPES[] = {NULL, "f4", "u1", "i1", "u2", "i2", "i4", "i8", NULL, "b1", "f2", "f8", "u4", "u8"};

struct Sample {
    int calls;
    size_t bytes;
    uint32_t digests[MOST_CALLS];
    char *model;
    struct Sample *next_unused;
};

struct Kept {
    Session *session;
    int64_t at;
    bool is_main;
    char *path;
    FILE *file;
};

typedef struct {
    const char *type;
    int64_t shape[MOST_RANK];
    size_t rank, size;
    void *data;
} Tensor;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Sample *unused;

static bool is_on_cpu(void *value) {
    void *memory;
    const char *name;
    if (failed(ort.GetTensorMemoryInfo(value, &memory)) || failed(ort.MemoryInfoGetName(memory, &name))) return false;
    return !strcmp(name, "Cpu") || strstr(name, "Pinned");
}

static bool read_tensor(void *value, Tensor *tensor) {
    int is_there = 0, is_tensor = 0, type = 0;
    void *info;
    if (!value || failed(ort.HasValue(value, &is_there)) || !is_there) return false;
    if (failed(ort.IsTensor(value, &is_tensor)) || !is_tensor || !is_on_cpu(value)) return false;
    if (failed(ort.GetTensorTypeAndShape(value, &info))) return false;
    ort.GetTensorElementType(info, &type);
    ort.GetDimensionsCount(info, &tensor->rank);
    ort.GetDimensions(info, tensor->shape, MOST_RANK);
    ort.ReleaseTensorTypeAndShapeInfo(info);
    if ((unsigned)type >= COUNT(TYPES) || !(tensor->type = TYPES[type]) || tensor->rank > MOST_RANK) return false;
    tensor->size = atoi(tensor->type + 1);
    for (size_t i = 0; i < tensor->rank; i++) tensor->size *= tensor->shape[i];
    return !failed(ort.GetTensorMutableData(value, &tensor->data));
}

static void write_tensors(FILE *file, const char *side, Values values) {
    Tensor tensor;
    for (size_t i = 0; i < values.count; i++) {
        if (!read_tensor(values.values[i], &tensor)) continue;
        write_text(file, "[", side);
        write_text(file, ",", values.names[i]);
        fprintf(file, ",\"%s\",[", tensor.type);
        for (size_t at = 0; at < tensor.rank; at++) fprintf(file, "%s%" PRId64, at ? "," : "", tensor.shape[at]);
        fputs("]]\n", file);
        fwrite(tensor.data, 1, tensor.size, file);
    }
}

static uint32_t digest_of(Values values) {
    Tensor tensor;
    uint32_t digest = 0;
    for (size_t i = 0; i < values.count; i++) {
        if (!read_tensor(values.values[i], &tensor)) continue;
        digest = crc32_of(digest, tensor.shape, tensor.rank * sizeof *tensor.shape);
        digest = crc32_of(digest, tensor.data, tensor.size);
    }
    return digest;
}

/* A session goes on with the sample of a released one of its model, so that reloading does not lift the bound. */
static struct Sample *take_sample(const char *model) {
    struct Sample **at = &unused;
    while (*at && strcmp((*at)->model, model)) at = &(*at)->next_unused;
    struct Sample *sample = *at;
    if (sample) *at = sample->next_unused;
    else *(sample = malloc(sizeof *sample)) = (struct Sample){.model = strdup(model)};
    return sample;
}

void hand_sample_on(Session *session) {
    if (!session->sample) return;
    pthread_mutex_lock(&lock);
    session->sample->next_unused = unused, unused = session->sample, session->sample = NULL;
    pthread_mutex_unlock(&lock);
}

static bool has_room(Session *session) {
    int most = strcmp(kept_side, "outputs") ? FIRST_CALLS : MOST_CALLS;
    session->sample = session->sample ?: take_sample(session->name);
    return session->sample->calls < most && session->sample->bytes < MOST_BYTES;
}

/* `telling` are the values that tell this call from others. */
static Kept *begin_keeping(Session *session, Values telling) {
    pthread_mutex_lock(&lock);
    bool is_wanted = has_room(session);
    pthread_mutex_unlock(&lock);
    if (!is_wanted) return NULL;
    uint32_t digest = digest_of(telling);

    pthread_mutex_lock(&lock);
    struct Sample *sample = session->sample;
    is_wanted = has_room(session);
    for (int i = 0; sample->calls >= FIRST_CALLS && i < sample->calls; i++) is_wanted &= sample->digests[i] != digest;
    if (is_wanted) sample->digests[sample->calls++] = digest;
    pthread_mutex_unlock(&lock);
    if (!is_wanted) return NULL;

    Kept *kept = malloc(sizeof *kept);
    *kept = (Kept){session, now(), syscall(SYS_gettid) == getpid(), new_path(".tensors")};
    if ((kept->file = fopen(kept->path, "we"))) return kept;
    free(kept->path), free(kept);
    return NULL;
}

Kept *keep_inputs(Session *session, Values inputs) {
    Kept *kept = begin_keeping(session, inputs);
    if (kept) write_tensors(kept->file, "inputs", inputs);
    return kept;
}

void keep_outputs(Kept *kept, const Values *outputs) {
    if (outputs && !strcmp(kept_side, "outputs")) write_tensors(kept->file, "outputs", *outputs);
    pthread_mutex_lock(&lock);
    kept->session->sample->bytes += ftell(kept->file);
    pthread_mutex_unlock(&lock);
    if (!fclose(kept->file) && outputs) {
        Line line;
        write_text(begin_line(&line, kept->session), ",\"native_call\":{\"file\":", kept->path);
        write_text(line.file, ",\"side\":", kept_side);
        fprintf(line.file, ",\"at\":%" PRId64 ",\"caller\":%d}", kept->at, kept->is_main ? getpid() : 0);
        end_line(&line);
    }
    free(kept->path), free(kept);
}

/* A binding does not give its inputs back, so its outputs tell its calls apart. */
void keep_bound_outputs(Session *session, void *binding) {
    char *text;
    size_t *lengths, count;
    void **values;
    if (failed(ort.GetBoundOutputNames(binding, allocator, &text, &lengths, &count)) || !count) return;
    if (!failed(ort.GetBoundOutputValues(binding, allocator, &values, &count)) && count) {
        char *names[count], *rest = text;
        for (size_t i = 0; i < count; rest += lengths[i++]) names[i] = strndup(rest, lengths[i]);
        Values outputs = {(Names)names, values, count};
        Kept *kept = begin_keeping(session, outputs);
        if (kept) keep_outputs(kept, &outputs);
        for (size_t i = 0; i < count; i++) free(names[i]), ort.ReleaseValue(values[i]);
        ort.AllocatorFree(allocator, values);
    }
    ort.AllocatorFree(allocator, text), ort.AllocatorFree(allocator, lengths);
}
