/* Marks each call for Nsight Systems. NVTX is only a header, which may be missing, so this speaks its protocol:
 * the tool's library asks for our table of functions, and fills it in. */
#include "shim.h"

#include <dlfcn.h>

enum { CALLBACKS = 1, CORE_MODULE = 1, PUSH_TEXT = 9, POP = 11, MODULES = 7, MOST_FUNCTIONS = 64 };
/* How many functions each module has in NVTX 3, with the unused first. */
static const unsigned MODULE_SIZES[MODULES] = {0, 16, 9, 15, 7, 16, 7};

static void *functions[MODULES][MOST_FUNCTIONS], **places[MODULES][MOST_FUNCTIONS];

static int module_table(unsigned module, void ****found, unsigned *size) {
    if (!module || module >= MODULES) return 0;
    for (unsigned i = 1; i < MODULE_SIZES[module]; i++) places[module][i] = &functions[module][i];
    if (found) *found = places[module];
    if (size) *size = MODULE_SIZES[module];
    return 1;
}

static const void *export_table(uint32_t id) {
    static const struct { size_t size; void *module_table; } callbacks = {sizeof callbacks, module_table};
    return id == CALLBACKS ? &callbacks : NULL;
}

void start_nvtx(void) {
    const char *path = getenv("NVTX_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_LAZY) : NULL;
    int (*initialise)(const void *(*)(uint32_t)) = tool ? dlsym(tool, "InitializeInjectionNvtx2") : NULL;
    if (initialise && !initialise(export_table)) memset(functions, 0, sizeof functions);
}

void push_range(const char *name) {
    int (*push)(const char *) = functions[CORE_MODULE][PUSH_TEXT];
    if (push) push(name);
}

void pop_range(void) {
    int (*pop)(void) = functions[CORE_MODULE][POP];
    if (pop) pop();
}
