/* A stand-in for a C, C++ or Rust service: it calls the C API, and prints the minor version that it got.
 * Real programs include onnxruntime_c_api.h, which wheels do not ship. */
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const void *(*GetApi)(unsigned version);
    const char *(*GetVersionString)(void);
} OrtApiBase;

const OrtApiBase *OrtGetApiBase(void);

int main(void) {
    const OrtApiBase *base = OrtGetApiBase();
    if (!base->GetApi(1)) return 1;
    printf("minor version %d\n", atoi(base->GetVersionString() + 2));
    return 0;
}
