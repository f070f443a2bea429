/* Reads a call's values, and writes them as ort_harness/program/kept_calls.py describes. Only numbers in host memory
 * can be read. */
#include "shim.h"

/* By ONNXTensorElementDataType, numpy's name. The digit is the size. */
static const char *const TYPES[] = {NULL, "f4", "u1", "i1", "u2", "i2", "i4", "i8", NULL, "b1", "f2", "f8", "u4", "u8"};

static bool is_on_cpu(void *value) {
    void *memory;
    const char *name;
    if (failed(ort.GetTensorMemoryInfo(value, &memory)) || failed(ort.MemoryInfoGetName(memory, &name))) return false;
    return !strcmp(name, "Cpu") || strstr(name, "Pinned");
}

static bool fill(void *value, Tensor *tensor) {
    int is_there = 0, is_tensor = 0, type = 0;
    void *info;
    if (!value || failed(ort.HasValue(value, &is_there)) || !is_there) return false;
    if (failed(ort.IsTensor(value, &is_tensor)) || !is_tensor || !is_on_cpu(value)) return false;
    if (failed(ort.GetTensorTypeAndShape(value, &info))) return false;
    ort.GetTensorElementType(info, &type);
    ort.GetDimensionsCount(info, &tensor->rank);
    ort.GetDimensions(info, tensor->shape, MOST_RANK);
    ort.ReleaseTensorTypeAndShapeInfo(info);
    if ((unsigned)type >= COUNT(TYPES) || !(tensor->type = TYPES[type]) || tensor->rank > MOST_RANK) return false;
    tensor->size = tensor->value_size = atoi(tensor->type + 1);
    for (size_t i = 0; i < tensor->rank; i++) tensor->size *= tensor->shape[i];
    return !failed(ort.GetTensorMutableData(value, &tensor->data));
}

Tensor read_tensor(const char *name, void *value) {
    Tensor tensor = {name ?: ""};
    return fill(value, &tensor) ? tensor : (Tensor){tensor.name};
}

Tensors read_tensors(Values values) {
    Tensors tensors = {calloc(values.count + 1, sizeof(Tensor)), values.names && values.values ? values.count : 0};
    for (size_t i = 0; i < tensors.count; i++) tensors.each[i] = read_tensor(values.names[i], values.values[i]);
    return tensors;
}

void write_tensor(FILE *file, const char *group, Tensor tensor) {
    write_text(file, "[", group);
    write_text(file, ",", tensor.name);
    fprintf(file, ",\"\",\"%s\",[", tensor.type);
    for (size_t at = 0; at < tensor.rank; at++) fprintf(file, "%s%" PRId64, at ? "," : "", tensor.shape[at]);
    fputs("]]\n", file);
    fwrite(tensor.data, 1, tensor.size, file);
}
