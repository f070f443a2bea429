/* Follows which providers a program asks for and gets. The C API refuses one with a status, which is easily ignored. */
#include "shim.h"

#define SUFFIX "ExecutionProvider"
#define CUDA "CUDA" SUFFIX
#define TENSORRT "Tensorrt" SUFFIX

/* Those whose own options could not even be made. They count for this thread's next session. */
static _Thread_local Setting *refused;

Status note_provider(void *options, const char *name, Status status) {
    name = strcmp(name, "XNNPACK") ? name : "Xnnpack";
    char *full = format("%s%s", name, strstr(name, SUFFIX) ? "" : SUFFIX);
    Setting **settings = &options_of(options)->settings;
    if (!status || !get(*settings, PROVIDER, full)) put(settings, PROVIDER, full, status ? "" : "got");
    free(full);
    return status;
}

void add_refused_providers(Options *options) {
    for (Setting *each = refused; each; each = each->next)
        if (!get(options->settings, PROVIDER, each->key)) put(&options->settings, PROVIDER, each->key, "");
    forget(refused);
    refused = NULL;
}

static Status unless_refused(const char *name, Status status) {
    if (status) put(&refused, PROVIDER, name, "");
    return status;
}

static Status new_cuda_options(void **own) { return unless_refused(CUDA, ort.CreateCUDAProviderOptions(own)); }
static Status new_trt_options(void **own) { return unless_refused(TENSORRT, ort.CreateTensorRTProviderOptions(own)); }

static void put_own(Setting **settings, const char *provider, const char *key, const char *value) {
    char *full = format("%s.%s", provider, key);
    put(settings, PROVIDER_OPTION, full, value);
    free(full);
}

/* The option's own name, if the setting is one of that provider's. */
static const char *own_key(const Setting *setting, const char *provider) {
    bool is_own = setting->kind == PROVIDER_OPTION && !strncmp(setting->key, provider, strlen(provider));
    return is_own ? setting->key + strlen(provider) + 1 : NULL;
}

bool changes_provider(const char *name) {
    for (Setting *change = changes; change; change = change->next)
        if (own_key(change, name)) return true;
    return false;
}

static void read_own(Setting **settings, const char *provider, Status (*as_text)(void *, void *, char **), void *own) {
    char *text;
    if (failed(as_text(own, allocator, &text))) return;
    for (char *rest = text, *value; (value = strsep(&rest, ";"));) {
        char *key = strsep(&value, "=");
        if (value && *value) put_own(settings, provider, key, value);
    }
    ort.AllocatorFree(allocator, text);
}

static void note_lacking(void *options, const char *provider) {
    for (Setting *change = changes; change; change = change->next)
        if (own_key(change, provider)) put(&options_of(options)->settings, LACKING, change->key, change->value);
}

/* An update resets all that it does not name, so it names the program's own too. NULL if it is refused. */
static void *changed_cuda_options(const Setting *given) {
    enum { MOST = 128 };
    const char *keys[MOST], *values[MOST];
    size_t count = 0;
    const Setting *lists[] = {given, changes};
    for (size_t i = 0; i < COUNT(lists); i++)
        for (const Setting *each = lists[i]; each && count < MOST; each = each->next)
            if ((keys[count] = own_key(each, CUDA))) values[count++] = each->value;
    void *own;
    if (failed(ort.CreateCUDAProviderOptions(&own))) return NULL;
    if (!failed(ort.UpdateCUDAProviderOptions(own, keys, values, count))) return own;
    ort.ReleaseCUDAProviderOptions(own);
    return NULL;
}

/* False if the plan changes nothing, or cannot. The program's own call must then be made. */
static bool append_changed_cuda(void *options, bool can_be_changed, Status *status) {
    Setting **settings = &options_of(options)->settings;
    void *own = can_be_changed && changes_provider(CUDA) ? changed_cuda_options(*settings) : NULL;
    if (!own) return note_lacking(options, CUDA), false;
    *status = ort.SessionOptionsAppendExecutionProvider_CUDA_V2(options, own);
    read_own(settings, CUDA, ort.GetCUDAProviderOptionsAsString, own);
    ort.ReleaseCUDAProviderOptions(own);
    return true;
}

static Status append_cuda_2(void *options, void *own) {
    Status status;
    read_own(&options_of(options)->settings, CUDA, ort.GetCUDAProviderOptionsAsString, own);
    if (!append_changed_cuda(options, true, &status))
        status = ort.SessionOptionsAppendExecutionProvider_CUDA_V2(options, own);
    return note_provider(options, CUDA, status);
}

Status append_cuda(void *options, const CudaOptions *own) {
    static const char *SEARCHES[] = {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"};
    static const char *STRATEGIES[] = {"kNextPowerOfTwo", "kSameAsRequested"};
    Setting **settings = &options_of(options)->settings;
    char device[16], limit[24];
    sprintf(device, "%d", own->device_id), sprintf(limit, "%zu", own->gpu_mem_limit);
    put_own(settings, CUDA, "device_id", device);
    put_own(settings, CUDA, "gpu_mem_limit", limit);
    put_own(settings, CUDA, "cudnn_conv_algo_search", SEARCHES[(unsigned)own->cudnn_conv_algo_search % 3]);
    put_own(settings, CUDA, "arena_extend_strategy", STRATEGIES[!!own->arena_extend_strategy]);
    put_own(settings, CUDA, "do_copy_in_default_stream", own->do_copy_in_default_stream ? "1" : "0");
    Status status;
    if (!append_changed_cuda(options, !own->has_user_compute_stream && !own->default_memory_arena_cfg, &status))
        status = ort.SessionOptionsAppendExecutionProvider_CUDA(options, own);
    return note_provider(options, CUDA, status);
}

static Status append_trt_2(void *options, void *own) {
    read_own(&options_of(options)->settings, TENSORRT, ort.GetTensorRTProviderOptionsAsString, own);
    note_lacking(options, TENSORRT);
    return note_provider(options, TENSORRT, ort.SessionOptionsAppendExecutionProvider_TensorRT_V2(options, own));
}

#define APPEND(entry, provider) \
    static Status append_##entry(void *options, void *own) { \
        note_lacking(options, provider SUFFIX); \
        return note_provider(options, provider, ort.SessionOptionsAppendExecutionProvider_##entry(options, own)); \
    }
APPEND(TensorRT, "Tensorrt")
APPEND(ROCM, "ROCM")
APPEND(OpenVINO, "OpenVINO")
APPEND(MIGraphX, "MIGraphX")
APPEND(Dnnl, "Dnnl")

static Status append_openvino_2(void *options, Names keys, Names values, size_t count) {
    Status status = ort.SessionOptionsAppendExecutionProvider_OpenVINO_V2(options, keys, values, count);
    return note_provider(options, "OpenVINO", status);
}

static Status append_by_name(void *options, const char *name, Names keys, Names values, size_t count) {
    Status status = ort.SessionOptionsAppendExecutionProvider(options, name, keys, values, count);
    return name ? note_provider(options, name, status) : status;
}

static Status append_devices(void *options, void *env, void **devices, size_t many, Names keys, Names values,
                             size_t count) {
    Status status = ort.SessionOptionsAppendExecutionProvider_V2(options, env, devices, many, keys, values, count);
    return many && devices[0] ? note_provider(options, ort.EpDevice_EpName(devices[0]), status) : status;
}

void watch_providers(void) {
    REPLACE(CreateCUDAProviderOptions, new_cuda_options);
    REPLACE(CreateTensorRTProviderOptions, new_trt_options);
    REPLACE(SessionOptionsAppendExecutionProvider_CUDA, append_cuda);
    REPLACE(SessionOptionsAppendExecutionProvider_CUDA_V2, append_cuda_2);
    REPLACE(SessionOptionsAppendExecutionProvider_TensorRT, append_TensorRT);
    REPLACE(SessionOptionsAppendExecutionProvider_TensorRT_V2, append_trt_2);
    REPLACE(SessionOptionsAppendExecutionProvider_ROCM, append_ROCM);
    REPLACE(SessionOptionsAppendExecutionProvider_OpenVINO, append_OpenVINO);
    REPLACE(SessionOptionsAppendExecutionProvider_OpenVINO_V2, append_openvino_2);
    REPLACE(SessionOptionsAppendExecutionProvider_MIGraphX, append_MIGraphX);
    REPLACE(SessionOptionsAppendExecutionProvider_Dnnl, append_Dnnl);
    REPLACE(SessionOptionsAppendExecutionProvider, append_by_name);
    REPLACE(SessionOptionsAppendExecutionProvider_V2, append_devices);
}
