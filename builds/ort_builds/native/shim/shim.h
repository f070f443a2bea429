/* The shim stands in for libonnxruntime, and reports a program's sessions as
 * ort_harness/program/session_reports.py describes.
 * table.c hands the program a copy of the real library's table of functions, in which the other files replace some. */
#pragma once
#define _GNU_SOURCE
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* table.c */
extern Api ort; /* The real functions. */
extern int ort_minor;
extern void *allocator, *table[];
#define REPLACE(name, function) (table[PLACE_OF_##name] = (void *)(1 ? function : ort.name))
bool failed(Status); /* Releases it. */

/* settings.c: what a program has set in each OrtSessionOptions, which cannot list that itself */
typedef enum { OPTION = 'o', ENTRY = 'e', PROVIDER = 'p', PROVIDER_OPTION = 'v', LIBRARY = 'l', LACKING = '-' } Kind;
typedef struct Setting {
    Kind kind;
    char *key, *value; /* A provider's value is "got" or empty. Its options' keys start with its name and a dot. */
    struct Setting *next;
} Setting;
typedef struct Options {
    void *real;
    Setting *settings;
    bool has_own_profile;
    char *saves_to; /* The path of the optimised model, or NULL. */
    pthread_mutex_t lock; /* Threads may make sessions from the same options. */
    struct Options *next;
} Options;
void watch_options(void);
Options *options_of(void *real);
void release_options(void *real);
void put(Setting **, Kind, const char *key, const char *value);
const char *get(const Setting *, Kind, const char *key);
void forget(Setting *);
extern Setting *changes; /* The plan's. */
void apply_changes(Options *);
void write_settings(FILE *, const Setting *);

/* providers.c */
void watch_providers(void);
Status note_provider(void *options, const char *name, Status);
Status append_cuda(void *options, const CudaOptions *);
bool changes_provider(const char *name);
void add_refused_providers(Options *);

/* sessions.c */
typedef struct Session {
    void *_Atomic real; /* NULL once it is released. The record is then used again. */
    int64_t number;
    char *model; /* What identifies it. */
    char *label; /* Of its calls in Nsight's timeline. */
    struct {
        bool is_open, is_own;
        pid_t process;
        size_t calls, running;
    } profile;
    char *kind; /* The same for sessions of one model with equal settings. */
    bool has_device; /* Whether it got a provider other than the CPU's. */
    struct Session *next;
} Session;
extern Session *_Atomic sessions;
void watch_sessions(void);
Session *session_of(void *real);

/* models.c */
typedef struct {
    const char *path; /* NULL for a model in memory. */
    const void *bytes;
    size_t size;
    bool shares_weights;
    void *weights;
} Model;
char *identity(Model);
char *content_of(Model); /* What its identity would be in memory. */
char *saved_copy(Model); /* NULL if it cannot be written. */
Model stand_in_for(Model);

/* calls.c */
void watch_calls(void);

/* turns.c */
void start_turns(void);
int64_t start_of_call(void); /* It first waits for its turn, if that is over. */
int64_t wait_for_a_core(int64_t start, int64_t end); /* Of the calling thread's latest call. */

/* profiles.c */
void watch_profiles(void);
bool start_profiling(Options *, const char *model); /* Whether the session that is made next will be profiled. */
void open_profile(Session *, bool is_own);
bool close_profile(Session *); /* False if the session's open profile is another process's. */
void before_profiled_call(Session *);
void after_profiled_call(Session *);

/* nvtx.c */
void start_nvtx(void);
void push_range(const char *name);
void pop_range(void);

/* tensors.c */
enum { MOST_RANK = 32 };
typedef struct { Names names; void **values; size_t count; } Values;
typedef struct {
    const char *name, *type; /* The type is numpy's name, and NULL for a value that cannot be read. */
    int64_t shape[MOST_RANK];
    size_t rank, value_size, size;
    void *data;
} Tensor;
typedef struct { Tensor *each; size_t count; } Tensors;
Tensor read_tensor(const char *name, void *value);
Tensors read_tensors(Values); /* The caller frees `each`, which has room for one more. */
void write_tensor(FILE *, const char *group, Tensor);

/* decoders.c */
typedef struct Sequence Sequence;
typedef struct {
    int64_t phase; /* 0 for a call that is no decoder's. */
    bool is_start;
    Sequence *sequence; /* Set by `leave_out_cache`. */
} Place;
Place place_of(Values inputs, Names wanted, size_t many);
void note_bound_input(void *binding, const char *name, void *value);
void forget_bound_inputs(void *binding);
Place place_of_binding(void *binding);
bool is_replayed(const Session *, Place); /* A prompt, or the first step of a model that reads no prompts. */
void leave_out_cache(Tensors *inputs, Place *, bool is_for_replay); /* They need room for one more. */
void note_cache(Sequence *, Values outputs);
Values without_cache(Values outputs); /* The caller frees `names` and `values`. */

/* summaries.c */
#define FNV_START UINT64_C(0xcbf29ce484222325)
uint64_t hashed(uint64_t hash, const void *bytes, size_t size);
typedef struct {
    uint64_t digest, frame;
    double size, priority;
    bool is_constant, is_whole;
    Tensors sketch;
} Summary;
Tensor sketch_of(Tensor, uint64_t *frame); /* The caller frees its name and data. */
Summary summary_of(Tensors inputs, Names wanted, size_t many);
void free_sketch(Summary);

/* bindings.c */
void watch_bindings(bool keeps_tensors);
Tensors bound_inputs(const Session *, void *binding); /* As `read_tensors` gives them. */
Values bound_outputs(void *binding);
void release_bound_outputs(Values);

/* keeping.c */
typedef struct Kept Kept;
void start_keeping(void);
Kept *keep_inputs(Session *, Tensors, Names wanted, size_t many, bool is_bound); /* NULL if the call is not wanted. */
void keep_outputs(Kept *, Status, Values);

/* memory.c */
int64_t memory_now(const char *key); /* A line of /proc/self/status, in bytes. */
void watch_growth(void);
void read_growth(Session *);

/* reports.c */
typedef struct { FILE *file; char *text; size_t size; } Line;
extern const char *reports, *kept_side; /* The values of ORT_BISECT_REPORTS and ORT_BISECT_KEEP. */
extern struct Quota { /* As in ort_harness/effort.py. */
    size_t first_calls, first_bytes, most_calls, stage_bytes, least_array_bytes, sketch_values;
    size_t profiled_calls, profiled_sessions, checked_bytes, error_characters, noted_calls;
    double reading_spacing, turns_per_doubling;
} quota;
void open_reports(const char *folder);
void mark_as_watched(const char *folder);
void report_trouble(const char *path); /* With errno, why that file could not be written. */
bool is_main_thread(void);
int64_t now(void);
int64_t new_number(void);
char *format(const char *, ...) __attribute__((format(printf, 1, 2)));
char *new_path(const char *suffix);
char *absolute(const char *path);
bool copy_file(const char *from, const char *to);
uint32_t crc32_of(uint32_t so_far, const void *bytes, size_t size);
FILE *begin_line(Line *, const Session *);
void write_text(FILE *, const char *before, const char *text);
void write_error(FILE *, const char *before, Status);
void end_line(Line *);
void record_call(const Session *, int64_t start, int64_t end, int64_t phase, int64_t waited);
