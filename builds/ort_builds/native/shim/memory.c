/* The process's memory, read as ort_harness/runner/common/memory.py reads it. */
#include "shim.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/prctl.h>

typedef struct CallCount {
    char *model;
    int64_t calls, last_read;
    struct CallCount *next;
} CallCount;

static int64_t read_bytes(const char *path, const char *key) {
    FILE *file = fopen(path, "re");
    char line[256];
    int64_t bytes = 0;
    while (file && !bytes && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) bytes = 1024 * atoll(line + strlen(key));
    if (file) fclose(file);
    return bytes;
}

int64_t memory_now(const char *key) { return read_bytes("/proc/self/status", key); }

static int64_t memory_in_use(void) {
    malloc_trim(0);
    const char *exact = "/proc/self/smaps_rollup";
    return read_bytes(exact, "Anonymous:") + read_bytes(exact, "Swap:") ?: memory_now("VmRSS:");
}

/* Zero before glibc 2.33. */
static int64_t memory_allocated(void) {
    typedef struct { size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, rest[2]; } Counts;
    Counts (*read_counts)(void) = dlsym(RTLD_DEFAULT, "mallinfo2");
    Counts counts = read_counts ? read_counts() : (Counts){0};
    return counts.uordblks + counts.hblkhd;
}

/* Huge pages would make a steady growth come in rare steps. */
void watch_growth(void) { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }

/* At widening intervals, since the number of calls to come is unknown. */
void read_growth(Session *session) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static CallCount *counts;
    pthread_mutex_lock(&lock);
    CallCount *count = counts;
    while (count && strcmp(count->model, session->model)) count = count->next;
    if (!count) {
        count = malloc(sizeof *count);
        *count = (CallCount){strdup(session->model), .next = counts};
        counts = count;
    }
    if (++count->calls >= quota.reading_spacing * count->last_read) {
        count->last_read = count->calls;
        int64_t at = now(), in_use = memory_in_use(), allocated = memory_allocated();
        Line line;
        begin_line(&line, session);
        fprintf(line.file, ",\"reading\":[%d,%" PRId64 ",%" PRId64 ",%" PRId64 "]", getpid(), at, in_use, allocated);
        end_line(&line);
    }
    pthread_mutex_unlock(&lock);
}
