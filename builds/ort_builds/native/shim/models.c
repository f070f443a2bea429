/* A session's model: what identifies it, a copy of it, and its stand-in. */
#include "shim.h"

#include <fcntl.h>
#include <sys/mman.h>

/* Of a model in memory, with the checksum of so many of its last bytes. */
static char *size_and_checksum(Model model, size_t checked) {
    if (checked > model.size) checked = model.size;
    return format("%zu-%" PRIu32, model.size, crc32_of(0, (const char *)model.bytes + model.size - checked, checked));
}

char *identity(Model model) {
    return model.path ? absolute(model.path) : size_and_checksum(model, quota.checked_bytes);
}

char *content_of(Model model) {
    if (!model.path) return identity(model);
    int file = open(model.path, O_RDONLY | O_CLOEXEC);
    size_t size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (file >= 0) close(file);
    if (bytes == MAP_FAILED) return strdup("");
    char *content = identity((Model){NULL, bytes, size});
    munmap(bytes, size);
    return content;
}

static bool save(Model model, const char *path) {
    if (model.path) return copy_file(model.path, path);
    FILE *file = fopen(path, "we");
    if (file) fwrite(model.bytes, 1, model.size, file);
    return file && !fclose(file);
}

static const char *stand_ins(void) { return getenv("ORT_BISECT_STAND_INS"); }

/* The program may delete the file, or never have had one. A model in memory is saved once, however often it loads. */
char *saved_copy(Model model) {
    const char *folder = stand_ins() ?: reports;
    char *part = format("%s/%" PRIx64 ".part", folder, new_number());
    char *name = model.path ? format("%" PRIx64, new_number()) : size_and_checksum(model, model.size);
    char *copy = format("%s/%s.model", folder, name);
    bool is_there = !access(copy, R_OK) || (save(model, part) && !rename(part, copy));
    free(part), free(name);
    if (is_there) return copy;
    free(copy);
    return NULL;
}

static Model stand_in_for_file(Model model, const char *folder) {
    char *own = realpath(model.path, NULL), *place = own ? format("%s%s", folder, own) : NULL;
    if (place && !access(place, R_OK)) model.path = place;
    else free(place);
    free(own);
    return model;
}

static Model stand_in_for_bytes(Model model, const char *folder) {
    char *name = size_and_checksum(model, model.size), *place = format("%s/%s", folder, name);
    int file = open(place, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        size_t size = lseek(file, 0, SEEK_END);
        void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
        if (bytes != MAP_FAILED) model.bytes = bytes, model.size = size;
        close(file);
    }
    free(name), free(place);
    return model;
}

/* See ort_harness/program/stand_ins.py. A stand-in is never freed, since ONNX Runtime may go on reading its bytes. */
Model stand_in_for(Model model) {
    const char *folder = stand_ins();
    if (!folder) return model;
    return model.path ? stand_in_for_file(model, folder) : stand_in_for_bytes(model, folder);
}
