/* Reports each session that is made. */
#include "shim.h"

/* Records are never freed, so every call finds its own without a lock. */
Session *_Atomic sessions;

Session *session_of(void *real) {
    Session *each = sessions;
    while (each && each->real != real) each = each->next;
    return real ? each : NULL;
}

static Session *new_record(void *real) {
    for (Session *each = sessions; each; each = each->next)
        if (atomic_compare_exchange_strong(&each->real, &(void *){NULL}, real)) return each;
    Session *record = calloc(1, sizeof *record);
    record->real = real;
    while (!atomic_compare_exchange_weak(&sessions, &record->next, record)) {}
    return record;
}

static Status load(void *env, Model model, void *options, void **out) {
    if (!model.shares_weights)
        return model.path ? ort.CreateSession(env, model.path, options, out)
                          : ort.CreateSessionFromArray(env, model.bytes, model.size, options, out);
    if (model.path) return ort.CreateSessionWithPrepackedWeightsContainer(env, model.path, options, model.weights, out);
    return ort.CreateSessionFromArrayWithPrepackedWeightsContainer(
        env, model.bytes, model.size, options, model.weights, out);
}

static char *graph_name(void *real) {
    void *metadata;
    char *name, *copy = NULL;
    if (failed(ort.SessionGetModelMetadata(real, &metadata))) return strdup("");
    if (!failed(ort.ModelMetadataGetGraphName(metadata, allocator, &name)))
        copy = strdup(name), ort.AllocatorFree(allocator, name);
    ort.ReleaseModelMetadata(metadata);
    return copy ?: strdup("");
}

static char *stem_of(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return strndup(name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
}

static bool needs_copy(Model model) {
    return !strcmp(kept_side, "inputs") || (!strcmp(kept_side, "outputs") && !model.path);
}

static void describe(Session *session, const char *content, const Setting *settings) {
    size_t size;
    FILE *kind = open_memstream(&session->kind, &size);
    fputs(session->model, kind), fputs(content, kind), write_settings(kind, settings), fclose(kind);
    session->has_device = false;
    for (const Setting *each = settings; each; each = each->next)
        session->has_device |= each->kind == PROVIDER && *each->value && strcmp(each->key, "CPUExecutionProvider");
}

static Status create(void *env, Model model, void *given, void **out) {
    void *real_options = given;
    if (!given) ort.CreateSessionOptions(&real_options);
    /* The program's own options are changed, since a clone would lose their custom operators. */
    Options *options = options_of(real_options);
    pthread_mutex_lock(&options->lock);
    add_refused_providers(options);
    apply_changes(options);
    char *known_as = identity(model);
    bool is_profiled = start_profiling(options, known_as);
    /* Each profile needs a prefix of its own in these options. Otherwise threads may load side by side. */
    if (!is_profiled) pthread_mutex_unlock(&options->lock);

    Model loading = stand_in_for(model);
    int64_t before = memory_now("VmRSS:"), began = now();
    Status status = load(env, loading, real_options, out);
    int64_t loaded = now();

    if (!is_profiled) pthread_mutex_lock(&options->lock);
    if (is_profiled && !options->has_own_profile) ort.DisableProfiling(real_options);
    if (!status) {
        Session *session = new_record(*out);
        char *graph = graph_name(*out);
        session->number = new_number();
        session->model = strdup(known_as);
        session->label = model.path ? stem_of(model.path) : strdup(graph);
        char *content = strcmp(kept_side, "outputs") ? strdup("") : content_of(model);
        describe(session, content, options->settings);
        Line line;
        begin_line(&line, session);
        fprintf(line.file, ",\"pid\":%d,\"began\":%" PRId64 ",\"loaded\":%" PRId64, getpid(), began, loaded);
        fprintf(line.file, ",\"memory\":{\"before\":%" PRId64 ",\"after\":%" PRId64 ",\"peak\":%" PRId64 "}", before,
                memory_now("VmRSS:"), memory_now("VmHWM:"));
        fprintf(line.file, ",\"is_of_main_thread\":%s", is_main_thread() ? "true" : "false");
        if (options->saves_to) write_text(line.file, ",\"saves_to\":", options->saves_to);
        write_text(line.file, ",\"graph\":", graph);
        write_text(line.file, ",\"model\":", known_as);
        write_text(line.file, ",\"content\":", content);
        char *copy = needs_copy(model) ? saved_copy(model) : NULL;
        if (copy) write_text(line.file, ",\"copy\":", copy);
        write_settings(line.file, options->settings);
        end_line(&line);
        free(graph), free(copy), free(content);
        if (is_profiled) open_profile(session, options->has_own_profile);
    } else {
        Line line;
        write_text(begin_line(&line, &(Session){.number = new_number()}), ",\"model\":", known_as);
        write_error(line.file, ",\"load_error\":", status);
        end_line(&line);
    }
    pthread_mutex_unlock(&options->lock);
    free(known_as);
    if (!given) release_options(real_options);
    return status;
}

static Status from_file(void *env, const char *path, void *options, void **out) {
    return create(env, (Model){path}, options, out);
}

static Status from_bytes(void *env, const void *bytes, size_t size, void *options, void **out) {
    return create(env, (Model){NULL, bytes, size}, options, out);
}

static Status from_file_sharing(void *env, const char *path, void *options, void *weights, void **out) {
    return create(env, (Model){path, .shares_weights = true, weights}, options, out);
}

static Status from_bytes_sharing(void *env, const void *bytes, size_t size, void *options, void *weights, void **out) {
    return create(env, (Model){NULL, bytes, size, true, weights}, options, out);
}

static void release(void *real) {
    Session *session = session_of(real);
    if (session) {
        /* In a forked child, releasing it would write into the parent's profile. */
        if (!close_profile(session)) return;
        free(session->model), free(session->kind), free(session->label);
        session->real = NULL;
    }
    ort.ReleaseSession(real);
}

void watch_sessions(void) {
    REPLACE(CreateSession, from_file);
    REPLACE(CreateSessionFromArray, from_bytes);
    REPLACE(CreateSessionWithPrepackedWeightsContainer, from_file_sharing);
    REPLACE(CreateSessionFromArrayWithPrepackedWeightsContainer, from_bytes_sharing);
    REPLACE(ReleaseSession, release);
}
