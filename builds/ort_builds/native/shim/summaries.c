/* Sums up a call's values, as ort_harness/runner/hook/summaries.py does. */
#include "shim.h"

#include <math.h>
#include <sys/param.h>

#define EVENLY_SPREADING 0.618033988749895

uint64_t hashed(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t with_text(uint64_t hash, const char *text) { return hashed(hash, text, strlen(text) + 1); }

/* FNV's upper bits hardly depend on the last bytes. */
static double as_fraction(uint64_t hash) { return ldexp((hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 11, -53); }

static double half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31, mantissa = bits & 1023;
    double size = exponent == 31 ? INFINITY : exponent ? ldexp(1024 + mantissa, exponent - 25) : ldexp(mantissa, -24);
    return bits >> 15 ? -size : size;
}

static double value_at(Tensor tensor, size_t at) {
    if (tensor.value_size == 2) return half_value(((uint16_t *)tensor.data)[at]);
    return tensor.value_size == 4 ? ((float *)tensor.data)[at] : ((double *)tensor.data)[at];
}

/* The places of values that are not finite go into the frame. */
Tensor sketch_of(Tensor tensor, uint64_t *frame) {
    size_t count = tensor.size / tensor.value_size, block = MAX(1, howmany(count, quota.sketch_values));
    size_t blocks = howmany(count, block);
    double *sums = calloc(blocks + 1, sizeof *sums);
    for (size_t at = 0; at < count; at++) {
        uint64_t place = at % block;
        double value = value_at(tensor, at), weight = 1 + (double)place / block;
        if (isfinite(value)) sums[at / block] += (place * place * 2654435761 & 1 << 16 ? -weight : weight) * value;
        else *frame = hashed(*frame, &at, sizeof at);
    }
    return (Tensor){strdup(tensor.name), "f8", {blocks}, 1, sizeof *sums, blocks * sizeof *sums, sums};
}

/* Each sum counts by its place and its sign. The plain size of any probabilities is 1. */
static double log_size(Tensor sketch) {
    double size = 0;
    for (int64_t i = 0; i < sketch.shape[0]; i++) {
        double sum = ((double *)sketch.data)[i], weight = 1 + fmod(i * EVENLY_SPREADING, 1);
        size += (sum < 0 ? -2 * sum : sum) * weight;
    }
    return size > 0 && isfinite(size) ? log2(size) : 0;
}

/* A single value counts only if it is zero, or stands beside a larger tensor. */
static bool are_constant(Tensors inputs) {
    bool has_many = false, are_zero = true;
    for (Tensor *each = inputs.each; each < inputs.each + inputs.count; each++) {
        if (!each->size) continue;
        if (memcmp(each->data, (char *)each->data + each->value_size, each->size - each->value_size)) return false;
        has_many |= each->size > each->value_size;
        are_zero &= !memcmp(each->data, &(uint64_t){0}, each->value_size);
    }
    return has_many || are_zero;
}

static int by_name(const void *one, const void *other) { return strcmp(((Tensor *)one)->name, ((Tensor *)other)->name); }

Summary summary_of(Tensors inputs, Names wanted, size_t many) {
    Summary summary = {FNV_START, FNV_START, .is_constant = are_constant(inputs), .is_whole = true};
    summary.sketch.each = calloc(inputs.count + 1, sizeof(Tensor));
    /* A program may take them from a hash map, in any order. */
    qsort(inputs.each, inputs.count, sizeof(Tensor), by_name);
    for (size_t i = 0; wanted && i < many; i++) summary.frame += with_text(FNV_START, wanted[i] ?: "");
    for (Tensor *each = inputs.each; each < inputs.each + inputs.count; each++) {
        summary.frame = with_text(with_text(summary.frame, each->name), each->type ?: "");
        summary.frame = hashed(summary.frame, each->shape, each->rank * sizeof *each->shape);
        if (!each->type) {
            summary.is_whole = false;
        } else if (*each->type == 'f') {
            summary.digest = hashed(summary.digest, each->data, each->size);
            summary.size += log_size(summary.sketch.each[summary.sketch.count++] = sketch_of(*each, &summary.frame));
        } else {
            summary.frame = hashed(summary.frame, each->data, each->size);
        }
    }
    summary.digest = hashed(summary.digest, &summary.frame, sizeof summary.frame);
    double turns = quota.turns_per_doubling * summary.size + as_fraction(summary.frame);
    summary.priority = turns - floor(turns);
    return summary;
}

void free_sketch(Summary summary) {
    for (size_t i = 0; i < summary.sketch.count; i++)
        free((char *)summary.sketch.each[i].name), free(summary.sketch.each[i].data);
    free(summary.sketch.each);
}
