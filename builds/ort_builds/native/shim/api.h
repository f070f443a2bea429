/* The entries of ONNX Runtime's OrtApi table that the shim uses, by their places. The table only ever grows.
 * Wheels ship no header, and all of ONNX Runtime's objects are opaque, so they are plain pointers here. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef void *Status; /* NULL is success. */
typedef const char *const *Names;
typedef void (*RunCallback)(void *data, void **outputs, size_t count, Status);

typedef struct {
    const void *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} ApiBase;

/* The start of OrtCUDAProviderOptions. */
typedef struct {
    int device_id, cudnn_conv_algo_search;
    size_t gpu_mem_limit;
    int arena_extend_strategy, do_copy_in_default_stream, has_user_compute_stream;
    void *user_compute_stream, *default_memory_arena_cfg;
} CudaOptions;

#define ENTRIES(X) \
    X(0, Status, CreateStatus, (int code, const char *message)) \
    X(2, const char *, GetErrorMessage, (Status)) \
    X(7, Status, CreateSession, (void *env, const char *path, void *options, void **session)) \
    X(8, Status, CreateSessionFromArray, (void *env, const void *bytes, size_t size, void *options, void **session)) \
    X(9, Status, Run, (void *session, void *how, Names, void **inputs, size_t, Names, size_t, void **outputs)) \
    X(10, Status, CreateSessionOptions, (void **options)) \
    X(11, Status, SetOptimizedModelFilePath, (void *options, const char *path)) \
    X(12, Status, CloneSessionOptions, (void *options, void **clone)) \
    X(13, Status, SetSessionExecutionMode, (void *options, int mode)) \
    X(14, Status, EnableProfiling, (void *options, const char *prefix)) \
    X(15, Status, DisableProfiling, (void *options)) \
    X(16, Status, EnableMemPattern, (void *options)) \
    X(17, Status, DisableMemPattern, (void *options)) \
    X(18, Status, EnableCpuMemArena, (void *options)) \
    X(19, Status, DisableCpuMemArena, (void *options)) \
    X(23, Status, SetSessionGraphOptimizationLevel, (void *options, int level)) \
    X(24, Status, SetIntraOpNumThreads, (void *options, int count)) \
    X(25, Status, SetInterOpNumThreads, (void *options, int count)) \
    X(29, Status, RegisterCustomOpsLibrary, (void *options, const char *path, void **handle)) \
    X(50, Status, IsTensor, (void *value, int *answer)) \
    X(51, Status, GetTensorMutableData, (void *value, void **data)) \
    X(60, Status, GetTensorElementType, (void *info, int *type)) \
    X(61, Status, GetDimensionsCount, (void *info, size_t *rank)) \
    X(62, Status, GetDimensions, (void *info, int64_t *sizes, size_t rank)) \
    X(65, Status, GetTensorTypeAndShape, (void *value, void **info)) \
    X(68, Status, CreateMemoryInfo, (const char *name, int allocator_type, int device, int memory_type, void **)) \
    X(71, Status, MemoryInfoGetName, (void *memory, const char **name)) \
    X(76, Status, AllocatorFree, (void *allocator, void *block)) \
    X(78, Status, GetAllocatorWithDefaultOptions, (void **allocator)) \
    X(93, void, ReleaseStatus, (Status)) \
    X(95, void, ReleaseSession, (void *session)) \
    X(96, void, ReleaseValue, (void *value)) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, (void *info)) \
    X(100, void, ReleaseSessionOptions, (void *options)) \
    X(110, Status, SessionEndProfiling, (void *session, void *allocator, char **path)) \
    X(111, Status, SessionGetModelMetadata, (void *session, void **metadata)) \
    X(113, Status, ModelMetadataGetGraphName, (void *metadata, void *allocator, char **name)) \
    X(118, void, ReleaseModelMetadata, (void *metadata)) \
    X(120, Status, DisablePerSessionThreads, (void *options)) \
    X(130, Status, AddSessionConfigEntry, (void *options, const char *key, const char *value)) \
    X(133, Status, RunWithBinding, (void *session, void *how, void *binding)) \
    X(135, void, ReleaseIoBinding, (void *binding)) \
    X(136, Status, BindInput, (void *binding, const char *name, void *value)) \
    X(139, Status, GetBoundOutputNames, (void *binding, void *allocator, char **text, size_t **lengths, size_t *)) \
    X(140, Status, GetBoundOutputValues, (void *binding, void *allocator, void ***values, size_t *count)) \
    X(141, void, ClearBoundInputs, (void *binding)) \
    X(146, Status, SessionGetProfilingStartTimeNs, (void *session, uint64_t *start)) \
    X(152, Status, SessionOptionsAppendExecutionProvider_CUDA, (void *options, const CudaOptions *)) \
    X(153, Status, SessionOptionsAppendExecutionProvider_ROCM, (void *options, void *own)) \
    X(154, Status, SessionOptionsAppendExecutionProvider_OpenVINO, (void *options, void *own)) \
    X(159, Status, SessionOptionsAppendExecutionProvider_TensorRT, (void *options, void *own)) \
    X(168, Status, CreateSessionWithPrepackedWeightsContainer, (void *, const char *, void *, void *, void **)) \
    X(169, Status, CreateSessionFromArrayWithPrepackedWeightsContainer, \
      (void *, const void *, size_t, void *, void *, void **)) \
    X(170, Status, SessionOptionsAppendExecutionProvider_TensorRT_V2, (void *options, void *own)) \
    X(171, Status, CreateTensorRTProviderOptions, (void **own)) \
    X(173, Status, GetTensorRTProviderOptionsAsString, (void *own, void *allocator, char **text)) \
    X(192, Status, HasValue, (void *value, int *answer)) \
    X(194, Status, GetTensorMemoryInfo, (void *value, void **memory)) \
    X(204, Status, SessionOptionsAppendExecutionProvider_CUDA_V2, (void *options, void *own)) \
    X(205, Status, CreateCUDAProviderOptions, (void **own)) \
    X(206, Status, UpdateCUDAProviderOptions, (void *own, Names keys, Names values, size_t count)) \
    X(207, Status, GetCUDAProviderOptionsAsString, (void *own, void *allocator, char **text)) \
    X(208, void, ReleaseCUDAProviderOptions, (void *own)) \
    X(209, Status, SessionOptionsAppendExecutionProvider_MIGraphX, (void *options, void *own)) \
    X(216, Status, SessionOptionsAppendExecutionProvider, (void *options, const char *name, Names, Names, size_t)) \
    X(228, Status, RegisterCustomOpsLibrary_V2, (void *options, const char *path)) \
    X(239, Status, SessionOptionsAppendExecutionProvider_Dnnl, (void *options, void *own)) \
    X(260, Status, RunAsync, (void *, void *, Names, void **, size_t, Names, size_t, void **, RunCallback, void *)) \
    X(275, Status, SessionOptionsAppendExecutionProvider_OpenVINO_V2, (void *options, Names, Names, size_t)) \
    X(304, Status, SessionOptionsAppendExecutionProvider_V2, (void *, void *, void **, size_t, Names, Names, size_t)) \
    X(312, const char *, EpDevice_EpName, (void *device)) \
    X(378, Status, GetTensorData, (void *value, void **data))

#define AS_PLACE(place, type, name, parameters) PLACE_OF_##name = place,
enum { ENTRIES(AS_PLACE) };

#define AS_MEMBER(place, type, name, parameters) type(*name) parameters;
typedef struct { ENTRIES(AS_MEMBER) } Api;
