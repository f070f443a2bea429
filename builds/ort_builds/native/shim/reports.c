/* The report files. No descriptor stays open, since a daemon closes them all. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { MOST_CALL_BYTES = 1 << 30, GROWTH_BYTES = 1 << 16, TROUBLE_BYTES = 256 };

typedef struct { int64_t session, start, end, phase, waited; } Record;

const char *reports, *kept_side;
struct Quota quota;
static char *calls_path;
static int64_t opened_at;
static Record *records;
static _Atomic size_t record_count, record_room;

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
    return format("%s/%d-%" PRIx64 "-%" PRIx64 "%s", reports, getpid(), new_number(), now(), suffix);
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

void write_error(FILE *file, const char *before, Status status) {
    char *message = strndup(ort.GetErrorMessage(status), quota.error_characters);
    write_text(file, before, message);
    free(message);
}

bool is_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

/* Mapped beforehand, so that it works on a full disk and for a process that has lost its rights. */
static char *trouble;

void mark_as_watched(const char *folder) {
    if (trouble) return;
    char *path = format("%s/%d-%" PRIx64 ".watched", folder, getpid(), now());
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    bool has_room = file >= 0 && !posix_fallocate(file, 0, TROUBLE_BYTES);
    void *mapped = has_room ? mmap(NULL, TROUBLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (mapped != MAP_FAILED) trouble = mapped;
    if (file >= 0) close(file);
    free(path);
}

void report_trouble(const char *path) {
    if (trouble && !*trouble) snprintf(trouble, TROUBLE_BYTES, "%m: %s", path);
}

void end_line(Line *line) {
    fputs("}\n", line->file), fclose(line->file);
    char *path = format("%s/%d-native.jsonl", reports, getpid());
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0 || write(file, line->text, line->size) != (ssize_t)line->size) report_trouble(path);
    if (file >= 0) close(file);
    free(path), free(line->text);
}

/* The file is mapped over the whole reserved range, and grows into it. Two threads may both do this, with no harm. */
static bool make_room(size_t needed) {
    size_t room = needed + needed / 4 + GROWTH_BYTES;
    int file = records && room < MOST_CALL_BYTES ? open(calls_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    bool has_grown = file >= 0 && !(errno = posix_fallocate(file, 0, room));
    if (has_grown && !record_room)
        has_grown = mmap(records, MOST_CALL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == records;
    if (!has_grown) report_trouble(calls_path);
    if (file >= 0) close(file);
    if (has_grown) record_room = room;
    return has_grown;
}

void record_call(const Session *session, int64_t start, int64_t end, int64_t phase, int64_t waited) {
    size_t place = record_count++, needed = (place + 1) * sizeof(Record);
    if (needed <= record_room || make_room(needed))
        records[place] = (Record){session->number, start, end, phase, waited};
}

/* Each process has its own, which is made at its first call. */
static void begin_calls_file(void) {
    calls_path = new_path(".calls");
    record_count = record_room = 0;
}

static double told(const char *variable) { return atof(getenv(variable) ?: "0"); }

void open_reports(const char *folder) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_of_byte[byte] = crc;
    }
    reports = strdup(folder), kept_side = strdup(getenv("ORT_BISECT_KEEP") ?: "");
    /* The program may have set a locale whose decimal point is a comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", 0), own = uselocale(plain);
    quota = (struct Quota){
        .first_calls = told("ORT_BISECT_FIRST_CALLS"),
        .most_calls = told("ORT_BISECT_MOST_CALLS"),
        .stage_bytes = told("ORT_BISECT_STAGE_BYTES"),
        .least_array_bytes = told("ORT_BISECT_LEAST_ARRAY_BYTES"),
        .noted_calls = told("ORT_BISECT_NOTED_CALLS"),
        .first_bytes = told("ORT_BISECT_FIRST_BYTES"),
        .sketch_values = told("ORT_BISECT_SKETCH_VALUES"),
        .turns_per_doubling = told("ORT_BISECT_TURNS_PER_DOUBLING"),
        .error_characters = told("ORT_BISECT_ERROR_CHARACTERS"),
        .profiled_calls = told("ORT_BISECT_PROFILED_CALLS"),
        .profiled_sessions = told("ORT_BISECT_PROFILED_SESSIONS"),
        .checked_bytes = told("ORT_BISECT_CHECKED_BYTES"),
        .reading_spacing = told("ORT_BISECT_READING_SPACING"),
    };
    uselocale(own), freelocale(plain);
    opened_at = now();
    mark_as_watched(folder);
    void *reserved = mmap(NULL, MOST_CALL_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    records = reserved == MAP_FAILED ? NULL : reserved;
    begin_calls_file();
    pthread_atfork(NULL, NULL, begin_calls_file);
}
