// Runs the kernels' own source on a CPU. A warp is 32 fibres that take turns between the
// instructions that need all lanes.
//
// The kernels are built with AddressSanitizer's instrumentation, whose checks are defined here:
// they allow only the memory that a GPU would see, and so also catch a freed or a host address.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "warp.h"

// The ends of this library, which holds the stacks and the constants.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace {

constexpr int LANES = 32;
constexpr size_t STACK = 1 << 20;

enum Step { SHUFFLE, SYNC, MMA, EXIT };

struct Range {
    uintptr_t start;
    uintptr_t stop;
};

struct Fibre {
    void *context[5];
    Step step;
    unsigned words[6];
    float *sums[2];
    alignas(64) char stack[STACK];
};

Fibre fibres[LANES];
void *scheduler[5];
const Entry *kernel;
alignas(16) char argument[4096];
const Range *ranges;
int range_count;
Index block;
unsigned warp;
int lane;
char fault[200];

// Unlike swapcontext, this makes no system call.
__attribute__((noipa)) void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void switch_context(void **from, void **to) {
    if (!__builtin_setjmp(from)) jump(to);
}

Fibre &wait_for_all(Step step) {
    fibres[lane].step = step;
    switch_context(fibres[lane].context, scheduler);
    return fibres[lane];
}

void run_fibre() {
    for (;;) {
        wait_for_all(EXIT);
        kernel->run(argument);
    }
}

__attribute__((noipa)) void start_fibre() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibres[lane].stack, 0, STACK};
    makecontext(&context, run_fibre, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

float bf16_at(unsigned pair, int half) {
    return __uint_as_float(half ? pair & 0xffff0000u : pair << 16);
}

// The fragments of mma.m16n8k16, as the PTX manual lays them out.
void multiply() {
    float a[16][16];
    float b[16][8];
    for (int i = 0; i < LANES; i++) {
        const unsigned *words = fibres[i].words;
        for (int half = 0; half < 2; half++) {
            int k = i % 4 * 2 + half;
            for (int r = 0; r < 4; r++)
                a[i / 4 + r % 2 * 8][k + r / 2 * 8] = bf16_at(words[r], half);
            for (int r = 0; r < 2; r++) b[k + r * 8][i / 4] = bf16_at(words[4 + r], half);
        }
    }
    for (int row = 0; row < 16; row++) {
        float sums[8] = {};
        for (int k = 0; k < 16; k++) {
            for (int n = 0; n < 8; n++) sums[n] += a[row][k] * b[k][n];
        }
        for (int n = 0; n < 8; n++) fibres[row % 8 * 4 + n / 2].sums[row / 8][n % 2] += sums[n];
    }
}

void run_warp() {
    for (;;) {
        for (lane = 0; lane < LANES && !fault[0]; lane++) {
            switch_context(scheduler, fibres[lane].context);
        }
        if (fault[0]) return;
        Step step = fibres[0].step;
        for (const Fibre &fibre : fibres) {
            if (fibre.step != step) strcpy(fault, "a warp diverges where it needs all lanes");
        }
        if (fault[0] || step == EXIT) return;
        if (step == MMA) multiply();
        for (Fibre &fibre : fibres) {
            if (step == SHUFFLE) fibre.words[2] = fibres[fibre.words[1]].words[0];
        }
    }
}

void check(uintptr_t address, size_t size) {
    if (address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_end) return;
    for (int i = 0; i < range_count; i++) {
        if (address >= ranges[i].start && address + size <= ranges[i].stop) return;
    }
    snprintf(fault, sizeof fault, "an access to %zu bytes at %#zx, which the device does not have",
             size, (size_t)address);
    jump(scheduler);
}

} // namespace

Index thread_index() { return {(unsigned)lane, warp}; }
Index block_index() { return block; }
void __syncwarp() { wait_for_all(SYNC); }

unsigned shuffle(unsigned value, int from) {
    fibres[lane].words[0] = value;
    fibres[lane].words[1] = (unsigned)from % LANES;
    return wait_for_all(SHUFFLE).words[2];
}

void mma(float (&upper)[2], float (&lower)[2], const unsigned (&a)[4], uint2 b) {
    Fibre &own = fibres[lane];
    memcpy(own.words, a, sizeof a);
    memcpy(own.words + 4, &b, sizeof b);
    own.sums[0] = upper;
    own.sums[1] = lower;
    wait_for_all(MMA);
}

unsigned to_bf16_pair(float low, float high) {
    auto nearest = [](float value) {
        unsigned bits = __builtin_bit_cast(unsigned, value);
        return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    return nearest(low) | nearest(high) << 16;
}

float from_half(unsigned short bits) {
    int exponent = bits >> 10 & 31;
    float fraction = (float)(bits & 1023);
    float size = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

#define CHECKS(size)                                                                               \
    extern "C" void __asan_load##size##_noabort(uintptr_t address) { check(address, size); }       \
    extern "C" void __asan_store##size##_noabort(uintptr_t address) { check(address, size); }
CHECKS(1)
CHECKS(2)
CHECKS(4)
CHECKS(8)
CHECKS(16)
extern "C" void __asan_loadN_noabort(uintptr_t address, size_t size) { check(address, size); }
extern "C" void __asan_storeN_noabort(uintptr_t address, size_t size) { check(address, size); }
extern "C" void __asan_handle_no_return() {}

// Runs a grid of blocks of [warps, 32] threads, the last block first, since a GPU promises no
// order. Returns what went wrong, or an empty text.
extern "C" const char *launch(const Entry *entry, const void *job, unsigned across, unsigned down,
                              unsigned warps, const Range *memory, int count) {
    kernel = entry;
    memcpy(argument, job, entry->argument_size);
    ranges = memory;
    range_count = count;
    fault[0] = 0;
    for (lane = 0; lane < LANES; lane++) start_fibre();
    for (unsigned i = across * down * warps; i-- > 0 && !fault[0];) {
        block = {i / warps % across, i / warps / across};
        warp = i % warps;
        run_warp();
    }
    return fault;
}
