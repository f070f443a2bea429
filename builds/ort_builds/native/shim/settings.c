/* Follows what a program sets in its session options, and lays the plan's changes over that. */
#include "shim.h"

#define DISABLED_OPTIMIZERS "optimization.disable_specified_optimizers"
enum { FIRST_TO_DISABLE_OPTIMIZERS = 18 };

/* Options are named and spelt as in Python. */
static const struct { const char *key; int number; const char *word; } WORDS[] = {
    {"execution_mode", 0, "ORT_SEQUENTIAL"},
    {"execution_mode", 1, "ORT_PARALLEL"},
    {"graph_optimization_level", 99, "ORT_ENABLE_ALL"},
    {"graph_optimization_level", 0, "ORT_DISABLE_ALL"},
    {"graph_optimization_level", 1, "ORT_ENABLE_BASIC"},
    {"graph_optimization_level", 2, "ORT_ENABLE_EXTENDED"},
    {"graph_optimization_level", 3, "ORT_ENABLE_LAYOUT"},
    {"enable_cpu_mem_arena", 1, "True"},
    {"enable_cpu_mem_arena", 0, "False"},
    {"enable_mem_pattern", 1, "True"},
    {"enable_mem_pattern", 0, "False"},
    {"use_per_session_threads", 0, "False"},
};

Setting *changes;
static Options *all_options;
static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;

void put(Setting **at, Kind kind, const char *key, const char *value) {
    while (*at && ((*at)->kind != kind || strcmp((*at)->key, key))) at = &(*at)->next;
    if (!*at) *(*at = malloc(sizeof **at)) = (Setting){kind, strdup(key)};
    char *old = (*at)->value;
    (*at)->value = strdup(value);
    free(old);
}

const char *get(const Setting *each, Kind kind, const char *key) {
    while (each && (each->kind != kind || strcmp(each->key, key))) each = each->next;
    return each ? each->value : NULL;
}

void forget(Setting *each) {
    for (Setting *next; each; each = next) {
        next = each->next;
        free(each->key), free(each->value), free(each);
    }
}

static Status note(void *real, const char *key, int number, Status status) {
    char digits[16];
    const char *word = digits;
    sprintf(digits, "%d", number);
    for (size_t i = 0; i < COUNT(WORDS); i++)
        if (!strcmp(WORDS[i].key, key) && WORDS[i].number == number) word = WORDS[i].word;
    if (!status) put(&options_of(real)->settings, OPTION, key, word);
    return status;
}

#define NUMBER(name, key) \
    static Status name(void *real, int number) { return note(real, key, number, ort.name(real, number)); }
#define SWITCH(name, key, number) \
    static Status name(void *real) { return note(real, key, number, ort.name(real)); }
NUMBER(SetIntraOpNumThreads, "intra_op_num_threads")
NUMBER(SetInterOpNumThreads, "inter_op_num_threads")
NUMBER(SetSessionExecutionMode, "execution_mode")
NUMBER(SetSessionGraphOptimizationLevel, "graph_optimization_level")
SWITCH(EnableCpuMemArena, "enable_cpu_mem_arena", 1)
SWITCH(DisableCpuMemArena, "enable_cpu_mem_arena", 0)
SWITCH(EnableMemPattern, "enable_mem_pattern", 1)
SWITCH(DisableMemPattern, "enable_mem_pattern", 0)
SWITCH(DisablePerSessionThreads, "use_per_session_threads", 0)

static Status set_arena(void *real, int on) { return on ? EnableCpuMemArena(real) : DisableCpuMemArena(real); }
static Status set_pattern(void *real, int on) { return on ? EnableMemPattern(real) : DisableMemPattern(real); }

static const struct { const char *key; Status (*set)(void *, int); } SETTERS[] = {
    {"intra_op_num_threads", SetIntraOpNumThreads},
    {"inter_op_num_threads", SetInterOpNumThreads},
    {"enable_cpu_mem_arena", set_arena},
    {"enable_mem_pattern", set_pattern},
    {"execution_mode", SetSessionExecutionMode},
    {"graph_optimization_level", SetSessionGraphOptimizationLevel},
};

Options *options_of(void *real) {
    pthread_mutex_lock(&all_lock);
    Options *found = all_options;
    while (found && found->real != real) found = found->next;
    if (!found) {
        *(found = malloc(sizeof *found)) = (Options){real, .lock = PTHREAD_MUTEX_INITIALIZER, .next = all_options};
        all_options = found;
    }
    pthread_mutex_unlock(&all_lock);
    return found;
}

void release_options(void *real) {
    pthread_mutex_lock(&all_lock);
    Options **at = &all_options;
    while (*at && (*at)->real != real) at = &(*at)->next;
    Options *found = *at;
    if (found) *at = found->next, forget(found->settings), free(found->saves_to), free(found);
    pthread_mutex_unlock(&all_lock);
    ort.ReleaseSessionOptions(real);
}

static Status clone_options(void *real, void **real_clone) {
    Options *options = options_of(real);
    pthread_mutex_lock(&options->lock);
    Status status = ort.CloneSessionOptions(real, real_clone);
    if (!status) {
        Options *clone = options_of(*real_clone);
        clone->has_own_profile = options->has_own_profile;
        clone->saves_to = options->saves_to ? strdup(options->saves_to) : NULL;
        for (Setting *each = options->settings; each; each = each->next)
            put(&clone->settings, each->kind, each->key, each->value);
    }
    pthread_mutex_unlock(&options->lock);
    return status;
}

static Status add_entry(void *real, const char *key, const char *value) {
    Status status = ort.AddSessionConfigEntry(real, key, value);
    if (!status) put(&options_of(real)->settings, ENTRY, key, value);
    return status;
}

static Status save_optimised(void *real, const char *path) {
    Status status = ort.SetOptimizedModelFilePath(real, path);
    Options *options = options_of(real);
    if (!status) free(options->saves_to), options->saves_to = *path ? absolute(path) : NULL;
    return status;
}

static Status note_library(void *real, const char *given, Status status) {
    char *path = absolute(given);
    if (!status) put(&options_of(real)->settings, LIBRARY, path, "");
    free(path);
    return status;
}

static Status register_library(void *real, const char *path, void **handle) {
    return note_library(real, path, ort.RegisterCustomOpsLibrary(real, path, handle));
}

static Status register_library_2(void *real, const char *path) {
    return note_library(real, path, ort.RegisterCustomOpsLibrary_V2(real, path));
}

static bool set_option(void *real, const char *key, const char *word) {
    int number = atoi(word);
    for (size_t i = 0; i < COUNT(WORDS); i++)
        if (!strcmp(WORDS[i].key, key) && !strcmp(WORDS[i].word, word)) number = WORDS[i].number;
    for (size_t i = 0; i < COUNT(SETTERS); i++)
        if (!strcmp(SETTERS[i].key, key)) return !failed(SETTERS[i].set(real, number));
    return false;
}

/* Whole names only: BiasGeluFusion does not end with GeluFusion. */
static bool ends_with_names(const char *list, const char *names) {
    if (strlen(list) <= strlen(names)) return false;
    const char *end = list + strlen(list) - strlen(names);
    return end[-1] == ';' && !strcmp(end, names);
}

static bool disable_optimizers(void *real, const char *own, const char *names) {
    if (ort_minor < FIRST_TO_DISABLE_OPTIMIZERS) return false;
    if (own && ends_with_names(own, names)) return true;
    char *all = own ? format("%s;%s", own, names) : strdup(names);
    bool done = !failed(add_entry(real, DISABLED_OPTIMIZERS, all));
    free(all);
    return done;
}

/* Writes nothing where the options have been changed before, as another thread may be making a session from them. */
void apply_changes(Options *options) {
    for (Setting *change = changes; change; change = change->next) {
        const char *key = change->key, *value = change->value, *own = get(options->settings, change->kind, key);
        if (change->kind == PROVIDER_OPTION || (own && !strcmp(own, value))) continue;
        bool done = change->kind == OPTION             ? set_option(options->real, key, value)
                    : strcmp(key, DISABLED_OPTIMIZERS) ? !failed(add_entry(options->real, key, value))
                                                       : disable_optimizers(options->real, own, value);
        if (!done) put(&options->settings, LACKING, key, value);
    }
}

void write_settings(FILE *file, const Setting *each) {
    fputs(",\"native_settings\":[", file);
    for (; each; each = each->next) {
        fprintf(file, "[\"%c\"", each->kind);
        write_text(file, ",", each->key);
        write_text(file, ",", each->value);
        fputs(each->next ? "]," : "]", file);
    }
    fputc(']', file);
}

/* A line for each: its kind, its key, a tab and its value. */
static void read_changes(const char *given) {
    char *text = strdup(given), *rest = text;
    for (char *value; (value = strsep(&rest, "\n"));) {
        char *key = strsep(&value, "\t");
        if (value) put(&changes, key[0], key + 1, value);
    }
    free(text);
}

void watch_options(void) {
    read_changes(getenv("ORT_BISECT_NATIVE_CHANGES") ?: "");
#define WATCH(name) REPLACE(name, name)
    WATCH(SetIntraOpNumThreads), WATCH(SetInterOpNumThreads), WATCH(DisablePerSessionThreads);
    WATCH(SetSessionExecutionMode), WATCH(SetSessionGraphOptimizationLevel);
    WATCH(EnableCpuMemArena), WATCH(DisableCpuMemArena), WATCH(EnableMemPattern), WATCH(DisableMemPattern);
    REPLACE(SetOptimizedModelFilePath, save_optimised);
    REPLACE(AddSessionConfigEntry, add_entry);
    REPLACE(RegisterCustomOpsLibrary, register_library);
    REPLACE(RegisterCustomOpsLibrary_V2, register_library_2);
    REPLACE(CloneSessionOptions, clone_options);
    REPLACE(ReleaseSessionOptions, release_options);
}
