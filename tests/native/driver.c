/* Runs the engine's jobs for drivers.py, through stdin and stdout. So the tests reach builds that
 * Python cannot load: with sanitisers, or for another processor. Each array gets an allocation of
 * exactly its own size, which lets AddressSanitizer see any access beyond it. */
#include <stdio.h>
#include <stdlib.h>

#include "engine.h"

enum { TEXT = 256 };

static void receive(void *to, size_t size) {
    if (size && fread(to, size, 1, stdin) != 1) exit(2);
}

static void send(const void *from, size_t size) {
    if (size && fwrite(from, size, 1, stdout) != 1) exit(2);
}

static void serve(const char *kernels) {
    char job[TEXT];
    int64_t count;
    Array arrays[MAX_ARRAYS];
    char *memory[MAX_ARRAYS];
    int64_t sizes[MAX_ARRAYS];
    receive(job, TEXT);
    receive(&count, sizeof count);
    for (int i = 0; i < count; i++) {
        receive(&sizes[i], sizeof sizes[i]);
        receive(&arrays[i], sizeof arrays[i]); /* with an offset in place of `data` */
        memory[i] = malloc((size_t)sizes[i]);
        receive(memory[i], (size_t)sizes[i]);
        arrays[i].data = memory[i] + (intptr_t)arrays[i].data;
    }
    const char *fault = elnas_run(kernels, job, arrays, (int)count);
    char reply[TEXT] = {0};
    snprintf(reply, TEXT, "%s", fault ? fault : "");
    send(reply, TEXT);
    for (int i = 0; i < count; i++) {
        if (arrays[i].is_writable) send(memory[i], (size_t)sizes[i]);
        free(memory[i]);
    }
}

int main(void) {
    const Kernels *found[MAX_KERNELS];
    int count = elnas_list_kernels(found);
    for (int i = 0; i < count; i++) printf("%s=%d ", found[i]->name, found[i]->block);
    printf("\n");
    char kernels[TEXT];
    while (fflush(stdout) == 0 && fread(kernels, TEXT, 1, stdin) == 1) serve(kernels);
    return 0;
}
