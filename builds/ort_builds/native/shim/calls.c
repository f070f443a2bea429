/* Times each call. In a timed process that is all: two readings of the clock and one record. */
#include "shim.h"

static bool profiles, keeps_tensors, reads_growth;

typedef struct {
    Session *session;
    Kept *kept;
    int64_t start;
} Call;

typedef struct {
    Call call;
    Names output_names;
    RunCallback callback;
    void *data;
} CallInBackground;

static Call begin_call(Session *session, const Values *inputs) {
    Kept *kept = keeps_tensors && inputs ? keep_inputs(session, *inputs) : NULL;
    if (profiles) before_profiled_call(session);
    return (Call){session, kept, now()};
}

static void end_call(Call call, Status status, const Values *outputs) {
    if (!status) record_call(call.session, call.start, now());
    if (profiles) after_profiled_call(call.session);
    if (call.kept) keep_outputs(call.kept, status ? NULL : outputs);
    if (reads_growth) read_growth(call.session);
}

static Status run(void *real, void *how, Names names, void **inputs, size_t count, Names wanted, size_t many,
                  void **out) {
    Session *session = session_of(real);
    if (!session) return ort.Run(real, how, names, inputs, count, wanted, many, out);
    Call call = begin_call(session, &(Values){names, inputs, count});
    push_range(session->label);
    Status status = ort.Run(real, how, names, inputs, count, wanted, many, out);
    pop_range();
    end_call(call, status, &(Values){wanted, out, many});
    return status;
}

static Status run_with_binding(void *real, void *how, void *binding) {
    Session *session = session_of(real);
    if (!session) return ort.RunWithBinding(real, how, binding);
    Call call = begin_call(session, NULL);
    push_range(session->label);
    Status status = ort.RunWithBinding(real, how, binding);
    pop_range();
    end_call(call, status, NULL);
    if (keeps_tensors && !status && !strcmp(kept_side, "outputs")) keep_bound_outputs(session, binding);
    return status;
}

static void end_in_background(void *data, void **outputs, size_t count, Status status) {
    CallInBackground ended = *(CallInBackground *)data;
    free(data);
    end_call(ended.call, status, &(Values){ended.output_names, outputs, count});
    ended.callback(ended.data, outputs, count, status);
}

static Status run_in_background(void *real, void *how, Names names, void **inputs, size_t count, Names wanted,
                                size_t many, void **out, RunCallback callback, void *data) {
    Session *session = session_of(real);
    if (!session) return ort.RunAsync(real, how, names, inputs, count, wanted, many, out, callback, data);
    CallInBackground *begun = malloc(sizeof *begun);
    *begun = (CallInBackground){begin_call(session, &(Values){names, inputs, count}), wanted, callback, data};
    Status status = ort.RunAsync(real, how, names, inputs, count, wanted, many, out, end_in_background, begun);
    if (status) end_call(begun->call, status, NULL), free(begun);
    return status;
}

void watch_calls(void) {
    profiles = getenv("ORT_BISECT_PROFILE");
    reads_growth = !strcmp(kept_side, "growth");
    keeps_tensors = *kept_side && !reads_growth;
    if (reads_growth) watch_growth();
    if (profiles) start_nvtx();
    REPLACE(Run, run);
    REPLACE(RunWithBinding, run_with_binding);
    REPLACE(RunAsync, run_in_background);
}
