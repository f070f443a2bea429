/* Has ONNX Runtime profile each session's first calls, and write that down when the program ends or is told to. */
#include "shim.h"

#include <semaphore.h>
#include <signal.h>
#include <time.h>

enum { PATIENCE_SECONDS = 2 };

static bool is_on, is_ending;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t terminated;
static pid_t watched_process;

static bool is_open_here(const Session *session) {
    return session->profile.is_open && session->profile.process == getpid();
}

/* With the lock held. Ending a profile under a running call makes that call fail. */
static void wait_for_calls(Session *session) {
    struct timespec deadline = {time(NULL) + 1 + PATIENCE_SECONDS};
    while (is_open_here(session) && session->profile.running && !pthread_cond_timedwait(&changed, &lock, &deadline)) {}
}

/* With the lock held. The program may delete a profile of its own, so that one is copied. */
static void tell_profile(Session *session, const char *written) {
    uint64_t origin = 0;
    char *path = session->profile.is_own ? new_path(".json") : strdup(written);
    if (session->profile.is_own) copy_file(written, path);
    failed(ort.SessionGetProfilingStartTimeNs(session->real, &origin));
    Line line;
    write_text(begin_line(&line, session), ",\"profile\":", path);
    fprintf(line.file, ",\"origin_ns\":%" PRIu64, origin);
    end_line(&line);
    free(path);
}

/* With the lock held. */
static void end_profile(Session *session) {
    char *written;
    if (is_open_here(session) && !failed(ort.SessionEndProfiling(session->real, allocator, &written))) {
        tell_profile(session, written);
        ort.AllocatorFree(allocator, written);
    }
    session->profile.is_open = false;
    pthread_cond_broadcast(&changed);
}

static bool is_full(const Session *session) {
    bool has_enough = !session->profile.is_own && session->profile.calls >= quota.profiled_calls;
    return is_open_here(session) && (is_ending || has_enough);
}

void before_profiled_call(Session *session) {
    pthread_mutex_lock(&lock);
    if (is_full(session)) wait_for_calls(session);
    session->profile.calls++, session->profile.running++;
    pthread_mutex_unlock(&lock);
}

void after_profiled_call(Session *session) {
    pthread_mutex_lock(&lock);
    if (!--session->profile.running && is_full(session)) end_profile(session);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

bool close_profile(Session *session) {
    if (!session->profile.is_open) return true;
    if (!is_open_here(session)) return false;
    pthread_mutex_lock(&lock);
    end_profile(session);
    pthread_mutex_unlock(&lock);
    return true;
}

static void end_all(void) {
    if (getpid() != watched_process) return;
    pthread_mutex_lock(&lock);
    is_ending = true;
    for (Session *each = sessions; each; each = each->next) {
        wait_for_calls(each);
        if (!each->profile.running) end_profile(each);
    }
    pthread_mutex_unlock(&lock);
}

static struct sigaction programs_action;

static void terminate(void) { sigaction(SIGTERM, &programs_action, NULL), kill(getpid(), SIGTERM); }

static void on_termination(int number) {
    if (getpid() == watched_process) sem_post(&terminated);
    else terminate();
}

static void *end_all_on_termination(void *nothing) {
    while (sem_wait(&terminated)) {}
    end_all();
    terminate();
    return NULL;
}

/* SIGTERM is how a server is stopped. A handler cannot write a profile, so it wakes a thread, which then passes the
   signal on. The runtimes of Node.js and Go have handlers of their own, which end the process without atexit. */
static void watch_the_end(void) {
    watched_process = getpid();
    atexit(end_all);
    struct sigaction own;
    pthread_t thread;
    sigaction(SIGTERM, NULL, &own);
    if (own.sa_handler == SIG_IGN) return;
    if (own.sa_handler != on_termination) programs_action = own;
    struct sigaction ours = {.sa_handler = on_termination, .sa_flags = SA_RESTART | SA_ONSTACK};
    /* That thread must take no signal that the program waits for. */
    sigset_t all, before;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!sem_init(&terminated, 0, 0) && !pthread_create(&thread, NULL, end_all_on_termination, NULL))
        sigaction(SIGTERM, &ours, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void open_profile(Session *session, bool is_own) {
    pthread_mutex_lock(&lock);
    session->profile = (__typeof__(session->profile)){true, is_own, getpid()};
    if (watched_process != getpid()) watch_the_end();
    pthread_mutex_unlock(&lock);
}

static bool is_among_the_first(const char *model) {
    static Setting *tallies;
    pthread_mutex_lock(&lock);
    size_t count = atoi(get(tallies, OPTION, model) ?: "0") + 1;
    char *digits = format("%zu", count);
    put(&tallies, OPTION, model, digits);
    pthread_mutex_unlock(&lock);
    free(digits);
    return count <= quota.profiled_sessions;
}

bool start_profiling(Options *options, const char *model) {
    if (!is_on || !is_among_the_first(model)) return false;
    char *prefix = new_path("");
    bool started = options->has_own_profile || !failed(ort.EnableProfiling(options->real, prefix));
    free(prefix);
    return started;
}

static Status enable_own(void *options, const char *prefix) {
    options_of(options)->has_own_profile = true;
    return ort.EnableProfiling(options, prefix);
}

static Status disable_own(void *options) {
    options_of(options)->has_own_profile = false;
    return ort.DisableProfiling(options);
}

/* A program that asked for no profile gets no path, as without the shim. */
static Status end_own(void *real, void *own_allocator, char **path) {
    Session *session = session_of(real);
    pthread_mutex_lock(&lock);
    if (session && !session->profile.is_own) {
        session->profile.calls = quota.profiled_calls; /* New calls then wait, and the last running one ends it. */
        while (is_open_here(session) && session->profile.running) wait_for_calls(session);
        end_profile(session);
    }
    Status status = ort.SessionEndProfiling(real, own_allocator, path);
    if (session && is_open_here(session) && !status) tell_profile(session, *path), session->profile.is_open = false;
    pthread_mutex_unlock(&lock);
    return status;
}

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void give_lock(void) { pthread_mutex_unlock(&lock); }

void watch_profiles(void) {
    if (!(is_on = getenv("ORT_BISECT_PROFILE"))) return;
    pthread_atfork(take_lock, give_lock, give_lock);
    REPLACE(EnableProfiling, enable_own);
    REPLACE(DisableProfiling, disable_own);
    REPLACE(SessionEndProfiling, end_own);
}
