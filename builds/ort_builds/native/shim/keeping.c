/* Saves the inputs or the outputs of each session's calls, and chooses among them as
 * ort_harness/runner/common/selection.py does. No such process is timed. */
#include "shim.h"

#include <math.h>
#include <sys/param.h>

typedef struct { double priority; uint64_t digest; } Rank;
typedef struct { Rank rank; size_t bytes; char *path; /* NULL for one of the first calls, which stays. */ } Chosen;

/* Sessions that are alike share one, so that reloading does not lift the quota. */
typedef struct Selection {
    char *kind;
    size_t first_calls, first_bytes, count, bytes, raised_count, noted_count;
    Chosen *chosen; /* By rank. */
    Rank lowest_dropped;
    uint64_t *raised;
    struct Selection *next;
} Selection;

struct Kept {
    Session *session;
    Selection *selection;
    Summary summary;
    int64_t at;
    bool is_bound, is_saved;
    char *path;
    size_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Selection *selections;

static bool keeps_outputs(void) { return !strcmp(kept_side, "outputs"); }

static bool is_below(Rank one, Rank other) {
    return one.priority < other.priority || (one.priority == other.priority && one.digest < other.digest);
}

/* This and the next three need the lock. */
static Selection *selection_of(const Session *session) {
    Selection *found = selections;
    while (found && strcmp(found->kind, session->kind)) found = found->next;
    if (found) return found;
    found = malloc(sizeof *found);
    *found = (Selection){strdup(session->kind), .lowest_dropped = {INFINITY}, .next = selections};
    found->chosen = calloc(quota.most_calls + 1, sizeof *found->chosen);
    found->raised = calloc(quota.most_calls + 1, sizeof *found->raised);
    return selections = found;
}

static bool has_room_among_first(const Selection *selection) {
    size_t most_bytes = keeps_outputs() ? MIN(quota.first_bytes, quota.stage_bytes) : quota.stage_bytes;
    return selection->first_calls < quota.first_calls && selection->first_bytes < most_bytes;
}

static bool may_choose(const Selection *selection, Rank rank) {
    for (size_t i = 0; i < selection->count; i++)
        if (selection->chosen[i].rank.digest == rank.digest) return false;
    return is_below(rank, selection->lowest_dropped);
}

static void add(Selection *selection, Rank rank, size_t bytes, const char *path) {
    bool is_first = has_room_among_first(selection);
    if (is_first) selection->first_calls++, selection->first_bytes += bytes;
    if (may_choose(selection, rank)) {
        Chosen *place = selection->chosen + selection->count++;
        for (; place > selection->chosen && is_below(rank, place[-1].rank); place--) *place = place[-1];
        *place = (Chosen){rank, bytes, is_first ? NULL : strdup(path)};
        selection->bytes += bytes;
    } else if (!is_first) {
        unlink(path);
    }
    while (selection->count > quota.most_calls || selection->bytes > quota.stage_bytes) {
        Chosen dropped = selection->chosen[--selection->count];
        selection->bytes -= dropped.bytes, selection->lowest_dropped = dropped.rank;
        if (dropped.path) unlink(dropped.path), free(dropped.path);
    }
}

static void save(Kept *kept, Tensors sketch, Tensors whole) {
    FILE *file = fopen(kept->path, "we");
    for (size_t i = 0; file && i < sketch.count; i++) write_tensor(file, "sketch", sketch.each[i]);
    for (size_t i = 0; file && i < whole.count; i++) {
        if (!whole.each[i].type) continue;
        write_tensor(file, "kept", whole.each[i]);
        kept->bytes += MAX(whole.each[i].size, quota.least_array_bytes);
    }
    bool is_written = file && !ferror(file);
    kept->is_saved = file && !fclose(file) && is_written;
    if (!kept->is_saved) report_trouble(kept->path);
}

Kept *keep_inputs(Session *session, Tensors inputs, Names wanted, size_t many, bool is_bound) {
    pthread_mutex_lock(&lock);
    Selection *selection = selection_of(session);
    bool is_wanted = keeps_outputs() || has_room_among_first(selection);
    pthread_mutex_unlock(&lock);
    if (!is_wanted) return NULL;
    Kept *kept = malloc(sizeof *kept);
    *kept = (Kept){session, selection, summary_of(inputs, wanted, many), now(), is_bound, false, new_path(".tensors")};
    if (!keeps_outputs()) save(kept, (Tensors){0}, inputs);
    return kept;
}

static const char *truth(bool value) { return value ? "true" : "false"; }

static void tell_kept(const Kept *kept, Tensors outputs) {
    Summary summary = kept->summary;
    Line line;
    write_text(begin_line(&line, kept->session), ",\"kept\":{\"file\":", kept->path);
    fprintf(line.file, ",\"at\":%" PRId64 ",\"io_binding\":%s", kept->at, truth(kept->is_bound));
    /* Without a decimal point, which the program's locale may spell as a comma. */
    fprintf(line.file, ",\"priority\":%.0fe-15", summary.priority * 1e15);
    fprintf(line.file, ",\"inputs\":{\"digest\":%" PRIu64 ",\"frame\":%" PRIu64, summary.digest, summary.frame);
    fprintf(line.file, ",\"is_constant\":%s,\"is_whole\":%s}", truth(summary.is_constant), truth(summary.is_whole));
    fputs(",\"unread\":[", line.file);
    for (size_t i = 0, listed = 0; i < outputs.count; i++)
        if (!outputs.each[i].type) write_text(line.file, listed++ ? "," : "", outputs.each[i].name);
    fputs("]}", line.file);
    end_line(&line);
}

static void tell_noted(const Kept *kept, Values values) {
    Tensors outputs = read_tensors(values);
    Summary gave = summary_of(outputs, NULL, 0);
    Line line;
    fprintf(begin_line(&line, kept->session), ",\"noted\":[%" PRIu64 ",%" PRIu64 ",%.0fe-12]",
            kept->summary.digest, gave.frame, gave.size * 1e12);
    end_line(&line);
    free_sketch(gave), free(outputs.each);
}

static void keep_success(Kept *kept, Values values) {
    Rank rank = {kept->summary.priority, kept->summary.digest};
    pthread_mutex_lock(&lock);
    bool is_wanted = has_room_among_first(kept->selection) || may_choose(kept->selection, rank);
    bool is_noted = keeps_outputs() && kept->summary.is_whole && kept->selection->noted_count++ < quota.noted_calls;
    pthread_mutex_unlock(&lock);
    if (is_noted) tell_noted(kept, values);
    if (!is_wanted) return;
    Tensors outputs = read_tensors(keeps_outputs() ? values : (Values){0});
    if (keeps_outputs()) save(kept, kept->summary.sketch, outputs);
    if (kept->is_saved) {
        tell_kept(kept, outputs);
        pthread_mutex_lock(&lock);
        add(kept->selection, rank, kept->bytes, kept->path);
        pthread_mutex_unlock(&lock);
    }
    free(outputs.each);
}

static void keep_failure(Kept *kept, Status status) {
    Selection *selection = kept->selection;
    pthread_mutex_lock(&lock);
    bool is_new = selection->raised_count < quota.most_calls;
    for (size_t i = 0; i < selection->raised_count; i++) is_new &= selection->raised[i] != kept->summary.digest;
    if (is_new) selection->raised[selection->raised_count++] = kept->summary.digest;
    pthread_mutex_unlock(&lock);
    if (!is_new) return;
    Line line;
    fprintf(begin_line(&line, kept->session), ",\"raised\":[%" PRIu64, kept->summary.digest);
    write_error(line.file, ",", status);
    fputc(']', line.file);
    end_line(&line);
}

void keep_outputs(Kept *kept, Status status, Values outputs) {
    if (status) keep_failure(kept, status);
    else keep_success(kept, outputs);
    free_sketch(kept->summary), free(kept->path), free(kept);
}

/* A forked child chooses for itself, and must not delete what its parent has kept. */
static void begin_anew(void) { selections = NULL, lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

void start_keeping(void) { pthread_atfork(NULL, NULL, begin_anew); }
