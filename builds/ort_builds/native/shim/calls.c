/* Times each call. In a timed process that is all: two readings of the clock and one record. */
#include "shim.h"

static bool profiles, keeps_tensors, reads_growth;

typedef struct {
    Session *session;
    Kept *kept;
    Place place;
    int64_t start;
    pthread_t thread;
} Call;

typedef struct {
    Call call;
    Names output_names;
    RunCallback callback;
    void *data;
} CallInBackground;

/* Takes the inputs over. */
static Kept *keep_call(Session *session, Place *place, Tensors inputs, Names wanted, size_t many, bool is_bound) {
    bool is_for_replay = !strcmp(kept_side, "inputs");
    if (place->phase) leave_out_cache(&inputs, place, is_for_replay);
    bool is_wanted = !(place->phase && is_for_replay) || is_replayed(session, *place);
    Kept *kept = is_wanted ? keep_inputs(session, inputs, wanted, many, is_bound) : NULL;
    free(inputs.each);
    return kept;
}

static Call begin_call(Session *session, Kept *kept, Place place) {
    if (profiles) before_profiled_call(session);
    return (Call){session, kept, place, start_of_call(), pthread_self()};
}

static Call begin_call_with(Session *session, Values inputs, Names wanted, size_t many) {
    Place place = place_of(inputs, wanted, many);
    Kept *kept = keeps_tensors ? keep_call(session, &place, read_tensors(inputs), wanted, many, false) : NULL;
    return begin_call(session, kept, place);
}

static void keep_results(Call call, Status status, Values outputs) {
    if (call.place.sequence && !status) note_cache(call.place.sequence, outputs);
    if (call.place.phase) outputs = without_cache(outputs);
    keep_outputs(call.kept, status, outputs);
    if (call.place.phase) free((void *)outputs.names), free(outputs.values);
}

static void end_call(Call call, Status status, Values outputs) {
    int64_t end = now();
    int64_t waited = pthread_equal(call.thread, pthread_self()) ? wait_for_a_core(call.start, end) : 0;
    if (!status) record_call(call.session, call.start, end, call.place.phase, waited);
    if (profiles) after_profiled_call(call.session);
    if (call.kept) keep_results(call, status, outputs);
    if (reads_growth) read_growth(call.session);
}

static Status run(void *real, void *how, Names names, void **inputs, size_t count, Names wanted, size_t many,
                  void **out) {
    Session *session = session_of(real);
    if (!session) return ort.Run(real, how, names, inputs, count, wanted, many, out);
    Call call = begin_call_with(session, (Values){names, inputs, count}, wanted, many);
    push_range(session->label);
    Status status = ort.Run(real, how, names, inputs, count, wanted, many, out);
    pop_range();
    end_call(call, status, (Values){wanted, out, many});
    return status;
}

static Status run_with_binding(void *real, void *how, void *binding) {
    Session *session = session_of(real);
    if (!session) return ort.RunWithBinding(real, how, binding);
    Place place = place_of_binding(binding);
    Kept *kept = keeps_tensors ? keep_call(session, &place, bound_inputs(session, binding), NULL, 0, true) : NULL;
    Call call = begin_call(session, kept, place);
    push_range(session->label);
    Status status = ort.RunWithBinding(real, how, binding);
    pop_range();
    Values outputs = kept && !status ? bound_outputs(binding) : (Values){0};
    end_call(call, status, outputs);
    release_bound_outputs(outputs);
    return status;
}

static void end_in_background(void *data, void **outputs, size_t count, Status status) {
    CallInBackground ended = *(CallInBackground *)data;
    free(data);
    end_call(ended.call, status, (Values){ended.output_names, outputs, count});
    ended.callback(ended.data, outputs, count, status);
}

static Status run_in_background(void *real, void *how, Names names, void **inputs, size_t count, Names wanted,
                                size_t many, void **out, RunCallback callback, void *data) {
    Session *session = session_of(real);
    if (!session) return ort.RunAsync(real, how, names, inputs, count, wanted, many, out, callback, data);
    CallInBackground *begun = malloc(sizeof *begun);
    Call call = begin_call_with(session, (Values){names, inputs, count}, wanted, many);
    *begun = (CallInBackground){call, wanted, callback, data};
    Status status = ort.RunAsync(real, how, names, inputs, count, wanted, many, out, end_in_background, begun);
    if (status) end_call(begun->call, status, (Values){0}), free(begun);
    return status;
}

void watch_calls(void) {
    profiles = getenv("ORT_BISECT_PROFILE");
    reads_growth = !strcmp(kept_side, "growth");
    keeps_tensors = *kept_side && !reads_growth;
    if (reads_growth) watch_growth();
    if (keeps_tensors) start_keeping();
    watch_bindings(keeps_tensors);
    if (profiles) start_nvtx();
    start_turns();
    REPLACE(Run, run);
    REPLACE(RunWithBinding, run_with_binding);
    REPLACE(RunAsync, run_in_background);
}
