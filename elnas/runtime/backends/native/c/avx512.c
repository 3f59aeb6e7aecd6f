/* The engine for x86-64 with AVX-512: 32 registers of 16 floats. */
#include "engine.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma")
#endif

#define USE_AVX512
#define LANES 16
#define VECTORS 4
#include "kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Kernels elnas_avx512 = {"AVX-512", BLOCK, convert, classify};
#endif
