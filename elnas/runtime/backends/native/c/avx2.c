/* The engine for x86-64 with AVX2: 16 registers of 8 floats. */
#include "engine.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define USE_AVX2
#define LANES 8
#define VECTORS 2
#include "kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Kernels elnas_avx2 = {"AVX2", BLOCK, convert, classify};
#endif
