/* Saves the inputs or the outputs of each session's calls, within the quota, as ort_harness/program/kept_calls.py
 * describes. No such process is timed. Only numbers in host memory are read. */
#include "shim.h"

#include <sys/param.h>
#include <sys/syscall.h>

enum { MOST_RANK = 32 };

/* By ONNXTensorElementDataType, numpy's name. The digit is the size. */
static const char *const TYPES[] = {NULL, "f4", "u1", "i1", "u2", "i2", "i4", "i8", NULL, "b1", "f2", "f8", "u4", "u8"};

/* What has been kept of one session, and of the released ones of its model before it. */
struct Tally {
    char *model;
    struct Tally *next_unused;
    size_t calls, bytes;
    uint32_t digests[];
};

struct Kept {
    Session *session;
    int64_t at;
    uint32_t digest;
    bool is_main;
    char *path;
    FILE *file;
    size_t bytes;
};

typedef struct {
    const char *type;
    int64_t shape[MOST_RANK];
    size_t rank, value_size, size;
    void *data;
} Tensor;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Tally *unused;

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
    tensor->size = tensor->value_size = atoi(tensor->type + 1);
    for (size_t i = 0; i < tensor->rank; i++) tensor->size *= tensor->shape[i];
    return !failed(ort.GetTensorMutableData(value, &tensor->data));
}

static void write_tensor(FILE *file, const char *group, const char *name, Tensor tensor, size_t step) {
    write_text(file, "[", group);
    write_text(file, ",", name);
    fprintf(file, ",\"\",\"%s\",[", tensor.type);
    for (size_t at = 0; at < tensor.rank; at++) fprintf(file, "%s%" PRId64, at ? "," : "", tensor.shape[at]);
    fprintf(file, "],%zu]\n", step);
    size_t piece = step == 1 ? tensor.size : tensor.value_size;
    for (size_t at = 0; at < tensor.size; at += step * piece) fwrite((char *)tensor.data + at, 1, piece, file);
}

static void write_whole(Kept *kept, Values values) {
    Tensor tensor;
    for (size_t i = 0; i < values.count; i++) {
        if (!read_tensor(values.values[i], &tensor)) continue;
        write_tensor(kept->file, "kept", values.names[i], tensor, 1);
        kept->bytes += MAX(tensor.size, quota.least_array_bytes);
    }
}

static void write_excerpts(Kept *kept, Values values) {
    Tensor tensor;
    for (size_t i = 0; i < values.count; i++) {
        if (!read_tensor(values.values[i], &tensor)) continue;
        size_t step = howmany(tensor.size / tensor.value_size, quota.excerpt_values);
        write_tensor(kept->file, "excerpt", values.names[i], tensor, MAX(1, step));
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

/* A session goes on with the tally of a released one of its model, so that reloading does not lift the quota. */
static struct Tally *take_tally(const char *model) {
    struct Tally **at = &unused;
    while (*at && strcmp((*at)->model, model)) at = &(*at)->next_unused;
    struct Tally *tally = *at;
    if (tally) {
        *at = tally->next_unused;
    } else {
        tally = calloc(1, sizeof *tally + quota.most_calls * sizeof *tally->digests);
        tally->model = strdup(model);
    }
    return tally;
}

void hand_tally_on(Session *session) {
    if (!session->tally) return;
    pthread_mutex_lock(&lock);
    session->tally->next_unused = unused, unused = session->tally, session->tally = NULL;
    pthread_mutex_unlock(&lock);
}

static bool has_room(Session *session) {
    session->tally = session->tally ?: take_tally(session->model);
    return session->tally->calls < quota.most_calls && session->tally->bytes < quota.stage_bytes;
}

static bool keeps_outputs(void) { return !strcmp(kept_side, "outputs"); }

Kept *keep_inputs(Session *session, Values inputs) {
    pthread_mutex_lock(&lock);
    bool is_wanted = has_room(session);
    pthread_mutex_unlock(&lock);
    if (!is_wanted) return NULL;
    uint32_t digest = digest_of(inputs);

    pthread_mutex_lock(&lock);
    struct Tally *tally = session->tally;
    is_wanted = has_room(session);
    if (tally->calls >= quota.first_calls)
        for (size_t i = 0; i < tally->calls; i++) is_wanted &= tally->digests[i] != digest;
    if (is_wanted) tally->digests[tally->calls++] = digest;
    pthread_mutex_unlock(&lock);
    if (!is_wanted) return NULL;

    Kept *kept = malloc(sizeof *kept);
    *kept = (Kept){session, now(), digest, syscall(SYS_gettid) == getpid(), new_path(".tensors")};
    if (!(kept->file = fopen(kept->path, "we"))) {
        free(kept->path), free(kept);
        return NULL;
    }
    if (keeps_outputs()) write_excerpts(kept, inputs);
    else write_whole(kept, inputs);
    return kept;
}

void keep_outputs(Kept *kept, const Values *outputs) {
    if (outputs && keeps_outputs()) write_whole(kept, *outputs);
    pthread_mutex_lock(&lock);
    kept->session->tally->bytes += kept->bytes;
    pthread_mutex_unlock(&lock);
    if (!fclose(kept->file) && outputs) {
        Line line;
        write_text(begin_line(&line, kept->session), ",\"kept\":{\"file\":", kept->path);
        fprintf(line.file, ",\"at\":%" PRId64 ",\"digest\":%" PRIu32, kept->at, kept->digest);
        fprintf(line.file, ",\"caller\":%d}", kept->is_main ? getpid() : 0);
        end_line(&line);
    }
    free(kept->path), free(kept);
}

/* A binding does not give its inputs back, so its outputs stand for them. */
void keep_bound_outputs(Session *session, void *binding) {
    char *text;
    size_t *lengths, count;
    void **values;
    if (failed(ort.GetBoundOutputNames(binding, allocator, &text, &lengths, &count)) || !count) return;
    if (!failed(ort.GetBoundOutputValues(binding, allocator, &values, &count)) && count) {
        char *names[count], *rest = text;
        for (size_t i = 0; i < count; rest += lengths[i++]) names[i] = strndup(rest, lengths[i]);
        Values outputs = {(Names)names, values, count};
        Kept *kept = keep_inputs(session, outputs);
        if (kept) keep_outputs(kept, &outputs);
        for (size_t i = 0; i < count; i++) free(names[i]), ort.ReleaseValue(values[i]);
        ort.AllocatorFree(allocator, values);
    }
    ort.AllocatorFree(allocator, text), ort.AllocatorFree(allocator, lengths);
}
