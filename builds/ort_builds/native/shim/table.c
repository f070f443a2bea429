/* What the shim exports, and the table that it hands out. */
#include "shim.h"

#include <dlfcn.h>
#include <link.h>

enum { MOST_ENTRIES = 2048, FIRST_KNOWN_MINOR = 12, ORT_FAIL = 1 };
static const int KNOWN_LENGTHS[] = {219, 225, 239, 255, 266, 276, 280, 280, 285, 285, 318, 390, 415};

Api ort;
int ort_minor;
void *allocator, *table[MOST_ENTRIES];
static const ApiBase *_Atomic real_base;

bool failed(Status status) {
    if (status) ort.ReleaseStatus(status);
    return status;
}

static int find_loaded(struct dl_phdr_info *object, size_t size, void *path) {
    bool is_it = strstr(object->dlpi_name, "libonnxruntime.so");
    if (is_it) *(const char **)path = object->dlpi_name;
    return is_it;
}

/* Holds no lock, since the library's own constructors may call OrtGetApiBase. */
static void *real_symbol(const char *name) {
    const char *path = getenv("ORT_BISECT_LIBRARY");
    if (!path) dl_iterate_phdr(find_loaded, &path);
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    if (library) return dlsym(library, name);
    fprintf(stderr, "%s\n", path ? dlerror() : "ORT_BISECT_LIBRARY is not set. Let the program inherit its variables.");
    exit(127);
}

/* Loading the shim loads the library that it stands for. Not so where it is preloaded into every process. */
__attribute__((constructor)) static void load_real_library(void) {
    bool is_preloaded = strstr(getenv("LD_PRELOAD") ?: "", "ort-bisect-shim");
    if (getenv("ORT_BISECT_LIBRARY") && !is_preloaded) {
        if (getenv("ORT_BISECT_REPORTS")) mark_as_watched(getenv("ORT_BISECT_REPORTS"));
        real_symbol("OrtGetApiBase");
    }
}

static void lacking_entry(void) {
    const char *release = real_base->GetVersionString();
    fprintf(stderr, "it calls a function that %s lacks. Compile it with the oldest candidate's header\n", release);
    exit(127);
}

/* The table does not say how long it is. That of a release that is too new to be known ends with its functions. */
static void copy_table(void *const *real) {
    unsigned known = ort_minor - FIRST_KNOWN_MINOR, newest = COUNT(KNOWN_LENGTHS) - 1;
    int length = KNOWN_LENGTHS[known < newest ? known : newest];
    Dl_info about;
    while (known > newest && length < MOST_ENTRIES && dladdr(real[length], &about)) length++;
    for (int place = 0; place < MOST_ENTRIES; place++)
        table[place] = place < length && dladdr(real[place], &about) ? real[place] : lacking_entry;
}

/* The binding for Node.js asks for this in every call, whatever its device. Up to 1.24 the name is the longer one. */
static Status create_memory_info(const char *name, int allocator_type, int device, int memory_type, void **memory) {
    Status status = ort.CreateMemoryInfo(name, allocator_type, device, memory_type, memory);
    if (!status || strcmp(name, "WebGPU_Buf")) return status;
    ort.ReleaseStatus(status);
    return ort.CreateMemoryInfo("WebGPU_Buffer", allocator_type, device, memory_type, memory);
}

/* Lets a program that was built for a new release run on an older one, where only a name has changed. */
static void offer_newer_names(void) {
    REPLACE(CreateMemoryInfo, create_memory_info);
    /* From 1.23, the C++ header reads every tensor by this function. */
    if (ort.GetTensorData == (void *)lacking_entry) REPLACE(GetTensorData, ort.GetTensorMutableData);
}

static void fill_table(void) {
    sscanf(real_base->GetVersionString(), "1.%d", &ort_minor);
    copy_table(real_base->GetApi(1));
#define FETCH(place, type, name, parameters) ort.name = table[place];
    ENTRIES(FETCH)
    offer_newer_names();

    const char *folder = getenv("ORT_BISECT_REPORTS");
    if (!folder || table[PLACE_OF_GetAllocatorWithDefaultOptions] == lacking_entry) return;
    ort.GetAllocatorWithDefaultOptions(&allocator);
    open_reports(folder);
    watch_options();
    watch_providers();
    watch_sessions();
    watch_calls();
    watch_profiles();
}

/* Any version is granted, so that a program that was compiled for a new release runs on an old one while it can. */
static const void *get_api(uint32_t version) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    return table;
}

static const char *get_version(void) { return real_base->GetVersionString(); }

__attribute__((used)) static const ApiBase *exported_OrtGetApiBase(void) {
    static const ApiBase base = {get_api, get_version};
    if (!real_base) real_base = ((const ApiBase *(*)(void))real_symbol("OrtGetApiBase"))();
    return &base;
}

static Status append_by_export(const char *symbol, const char *provider, void *options, intptr_t argument) {
    exported_OrtGetApiBase()->GetApi(1);
    Status (*append)(void *, intptr_t) = real_symbol(symbol);
    CudaOptions of_device = {argument, .gpu_mem_limit = SIZE_MAX, .do_copy_in_default_stream = 1};
    if (append && !strcmp(provider, "CUDA") && changes_provider("CUDAExecutionProvider"))
        return append_cuda(options, &of_device);
    Status status = append ? append(options, argument) : ort.CreateStatus(ORT_FAIL, "This build lacks the provider.");
    return reports ? note_provider(options, provider, status) : status;
}

#define APPEND(provider) \
    __attribute__((used)) static Status exported_OrtSessionOptionsAppendExecutionProvider_##provider( \
        void *options, intptr_t argument) { \
        return append_by_export("OrtSessionOptionsAppendExecutionProvider_" #provider, #provider, options, argument); \
    }
APPEND(CPU)
APPEND(CUDA)
APPEND(Tensorrt)
APPEND(Dnnl)

/* shim_library.py writes this: each exported_ function under every release's version tag. */
#include "exports.h"
