/* The process's memory, read as ort_harness/runner/common/memory.py reads it. */
#include "shim.h"

#include <malloc.h>
#include <sys/prctl.h>

typedef struct Tally {
    char *model;
    int64_t calls, last_read;
    struct Tally *next;
} Tally;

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

/* Huge pages would make a steady growth come in rare steps. */
void watch_growth(void) { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }

/* After ever more calls of each model, since nobody knows how many are to come. */
void read_growth(Session *session) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Tally *tallies;
    pthread_mutex_lock(&lock);
    Tally **at = &tallies;
    while (*at && strcmp((*at)->model, session->name)) at = &(*at)->next;
    if (!*at) *(*at = malloc(sizeof **at)) = (Tally){strdup(session->name)};
    Tally *tally = *at;
    if (4 * ++tally->calls >= 5 * tally->last_read) {
        tally->last_read = tally->calls;
        int64_t in_use = memory_in_use();
        Line line;
        begin_line(&line, session);
        fprintf(line.file, ",\"reading\":[%d,%" PRId64 ",%" PRId64 "]", getpid(), tally->calls, in_use);
        end_line(&line);
    }
    pthread_mutex_unlock(&lock);
}
