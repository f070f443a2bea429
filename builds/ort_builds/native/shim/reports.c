/* The report files. No descriptor stays open, since a daemon closes them all. */
#include "shim.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <time.h>

enum { MOST_CALL_BYTES = 1 << 30, GROWTH_BYTES = 1 << 16 };

typedef struct { int64_t session, start, end; } Record;

const char *reports, *kept_side;
static char *calls_path;
static int64_t opened_at;
static Record *records;
static struct { _Atomic size_t count, room; } *shared; /* With forked children, which write into the same file. */

int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

int64_t new_number(void) {
    /* A process that calls exec keeps its id, so the count alone could repeat. */
    static atomic_uint count;
    return ((int64_t)getpid() << 40) + (opened_at >> 10 & 0xfffff) * 0x80000 + ++count;
}

char *format(const char *pattern, ...) {
    va_list arguments;
    char *text;
    va_start(arguments, pattern);
    if (vasprintf(&text, pattern, arguments) < 0) abort();
    va_end(arguments);
    return text;
}

char *new_path(const char *suffix) {
    return format("%s/%" PRIx64 "-%" PRIx64 "%s", reports, new_number(), now(), suffix);
}

/* A link stays as it is, since it may bear the model's name where its target does not. */
char *absolute(const char *path) {
    char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    char *whole = folder ? format("%s/%s", folder, path) : strdup(path);
    free(folder);
    return whole;
}

bool copy_file(const char *from, const char *to) {
    FILE *source = fopen(from, "re"), *copy = source ? fopen(to, "we") : NULL;
    char block[1 << 14];
    for (size_t size; copy && (size = fread(block, 1, sizeof block, source));) fwrite(block, 1, size, copy);
    if (source) fclose(source);
    return copy && !fclose(copy);
}

static uint32_t crc_of_byte[256];

uint32_t crc32_of(uint32_t so_far, const void *bytes, size_t size) {
    uint32_t crc = ~so_far;
    for (size_t i = 0; i < size; i++) crc = crc_of_byte[(crc ^ ((const uint8_t *)bytes)[i]) & 0xff] ^ crc >> 8;
    return ~crc;
}

FILE *begin_line(Line *line, const Session *session) {
    line->file = open_memstream(&line->text, &line->size);
    fprintf(line->file, "{\"session\":%" PRId64, session->number);
    return line->file;
}

void write_text(FILE *file, const char *before, const char *text) {
    fprintf(file, "%s\"", before);
    for (const unsigned char *each = (const unsigned char *)text; *each; each++)
        fprintf(file, *each < ' ' || *each == '"' || *each == '\\' ? "\\u%04x" : "%c", *each);
    fputc('"', file);
}

void end_line(Line *line) {
    fputs("}\n", line->file), fclose(line->file);
    char *path = format("%s/%d.native", reports, getpid());
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0 || write(file, line->text, line->size) < 0) perror(path);
    if (file >= 0) close(file);
    free(path), free(line->text);
}

/* The whole range is mapped at once, and the file grows into it. Two threads may both grow it: that does no harm. */
static bool make_room(size_t needed) {
    size_t room = needed + needed / 4 + GROWTH_BYTES;
    int file = records && room < MOST_CALL_BYTES ? open(calls_path, O_RDWR | O_CLOEXEC) : -1;
    bool has_grown = file >= 0 && !posix_fallocate(file, 0, room);
    if (file >= 0) close(file);
    if (has_grown) shared->room = room;
    return has_grown;
}

void record_call(const Session *session, int64_t start, int64_t end) {
    size_t place = shared->count++, needed = (place + 1) * sizeof(Record);
    if (needed <= shared->room || make_room(needed)) records[place] = (Record){session->number, start, end};
}

void open_reports(const char *folder) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_of_byte[byte] = crc;
    }
    reports = strdup(folder), kept_side = strdup(getenv("ORT_BISECT_KEEP") ?: "");
    opened_at = now();
    calls_path = new_path(".calls");
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int file = open(calls_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    void *mapped = mmap(NULL, MOST_CALL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    records = mapped == MAP_FAILED ? NULL : mapped;
    if (file >= 0) close(file);
}
