/* Takes turns with other processes, and leaves the wait for a core out of a call's time, as the hook does. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>

enum { LEAST_WAIT_NS = 500000 };

static char *asks_path, *answers_path;
static bool leaves_out_waits;
static int64_t turn_ns;
static _Atomic int64_t turn_ends;
static _Thread_local int64_t read_at, waited;

void start_turns(void) {
    const char *seat = getenv("ORT_BISECT_SEAT");
    leaves_out_waits = getenv("ORT_BISECT_WITHOUT_WAITS");
    turn_ends = seat ? 0 : INT64_MAX;
    if (!seat) return;
    asks_path = format("%s/asks", seat);
    answers_path = format("%s/answers", seat);
    turn_ns = atoll(getenv("ORT_BISECT_TURN_NS"));
}

static void move_to_first_core(void) {
    cpu_set_t allowed, first;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return;
    int core = 0;
    while (!CPU_ISSET(core, &allowed)) core++;
    CPU_ZERO(&first);
    CPU_SET(core, &first);
    if (!sched_setaffinity(0, sizeof first, &first)) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void wait_for_turn(void) {
    int asks = open(asks_path, O_RDWR | O_CLOEXEC), answers = open(answers_path, O_RDWR | O_CLOEXEC);
    int32_t pid = getpid();
    char answer;
    if (asks >= 0 && answers >= 0 && write(asks, &pid, sizeof pid) > 0) TEMP_FAILURE_RETRY(read(answers, &answer, 1));
    if (asks >= 0) close(asks);
    if (answers >= 0) close(answers);
    move_to_first_core();
}

static int64_t waited_since_last_reading(void) {
    int64_t before = waited;
    FILE *file = fopen("/proc/thread-self/schedstat", "re");
    if (file && fscanf(file, "%*s %" SCNd64, &waited) != 1) waited = before;
    if (file) fclose(file);
    read_at = now();
    return waited - before;
}

int64_t start_of_call(void) {
    int64_t start = now(), ends = turn_ends;
    if (start > ends && atomic_compare_exchange_strong(&turn_ends, &ends, INT64_MAX)) {
        wait_for_turn();
        turn_ends = (start = now()) + turn_ns;
    }
    if (!leaves_out_waits || start - read_at <= LEAST_WAIT_NS) return start;
    waited_since_last_reading();
    return now();
}

int64_t wait_for_a_core(int64_t start, int64_t end) {
    if (!leaves_out_waits || end - start <= LEAST_WAIT_NS) return 0;
    int64_t wait = waited_since_last_reading();
    return wait < end - start ? wait : end - start - 1;
}
