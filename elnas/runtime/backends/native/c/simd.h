/* Vectors of LANES floats, and the few operations on them that C has no operator for.
 *
 * Vectors run along a line. A block is VECTORS of them, and holds one channel of BLOCK pixels.
 * The file that includes this one sets both numbers, and USE_AVX512 or USE_AVX2 if it may. */
#include "engine.h"

#if defined(__aarch64__) && LANES == 4
#define USE_NEON
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_VECTOR(j) UNROLLED for (int j = 0; j < VECTORS; j++)
#define LANES_OF(type) type __attribute__((vector_size(LANES * sizeof(type))))

enum { BLOCK = LANES * VECTORS };

typedef LANES_OF(float) Vector;
typedef LANES_OF(int32_t) Ints; /* also the result of a comparison: all ones, or zero */
typedef LANES_OF(uint32_t) Bits;
typedef Vector LooseVector __attribute__((aligned(4), may_alias));

INLINE Vector load(const float *from) { return *(const LooseVector *)from; }

INLINE void store(float *to, Vector value) { *(LooseVector *)to = value; }

INLINE Vector splat(float value) { return value - (Vector){0}; }

INLINE Vector choose(Ints condition, Vector yes, Vector no) {
    return (Vector)((condition & (Ints)yes) | (~condition & (Ints)no));
}

INLINE bool any(Ints condition) {
#if defined(USE_AVX512)
    return _mm512_test_epi32_mask((__m512i)condition, (__m512i)condition) != 0;
#elif defined(USE_AVX2)
    return _mm256_movemask_ps((__m256)condition) != 0;
#else
    int32_t found = 0;
    for (int lane = 0; lane < LANES; lane++) found |= condition[lane];
    return found != 0;
#endif
}

/* In `larger` and `smaller`, a NaN in `value` propagates, so that overflow is never hidden. */
INLINE Vector larger(Vector bound, Vector value) {
#if defined(USE_AVX512)
    return _mm512_max_ps(bound, value);
#elif defined(USE_AVX2)
    return _mm256_max_ps(bound, value);
#elif defined(USE_NEON)
    return vmaxq_f32(bound, value);
#else
    return choose(bound > value, bound, value);
#endif
}

INLINE Vector smaller(Vector bound, Vector value) {
#if defined(USE_AVX512)
    return _mm512_min_ps(bound, value);
#elif defined(USE_AVX2)
    return _mm256_min_ps(bound, value);
#elif defined(USE_NEON)
    return vminq_f32(bound, value);
#else
    return choose(bound < value, bound, value);
#endif
}

INLINE Vector square_root(Vector value) {
    for (int lane = 0; lane < LANES; lane++) value[lane] = __builtin_sqrtf(value[lane]);
    return value; /* compilers turn the loop into one instruction */
}

#if LANES == 4
#define EACH_LANE(f, n) f(0, n), f(1, n), f(2, n), f(3, n)
#elif LANES == 8
#define EACH_LANE(f, n) f(0, n), f(1, n), f(2, n), f(3, n), f(4, n), f(5, n), f(6, n), f(7, n)
#else
#define EACH_LANE(f, n)                                                                            \
    f(0, n), f(1, n), f(2, n), f(3, n), f(4, n), f(5, n), f(6, n), f(7, n), f(8, n), f(9, n),      \
        f(10, n), f(11, n), f(12, n), f(13, n), f(14, n), f(15, n)
#endif

/* Lane i of the result is lane f(i, n) of `a` and `b` laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, f, n) __builtin_shufflevector(a, b, EACH_LANE(f, n))
#else
#define SHUFFLE(a, b, f, n) __builtin_shuffle(a, b, (Ints){EACH_LANE(f, n)})
#endif
#define ZIP(i, half) ((i) / 4 * 4 + (i) % 4 / 2 + 2 * (half) + (i) % 2 * LANES)
#define EVEN_PARTS(i, n) ((i) / (n) % 2 ? LANES + (i) - (n) : (i))
#define ODD_PARTS(i, n) ((i) / (n) % 2 ? LANES + (i) : (i) + (n))
#define SWAP_SQUARES(rows, n)                                                                      \
    UNROLLED for (int row = 0; row < LANES; row++) {                                               \
        if (row / (n) % 2) continue;                                                               \
        Vector upper = rows[row];                                                                  \
        rows[row] = SHUFFLE(upper, rows[row + (n)], EVEN_PARTS, n);                                \
        rows[row + (n)] = SHUFFLE(upper, rows[row + (n)], ODD_PARTS, n);                           \
    }

/* Transposes each square of 4 x 4, and then swaps squares across the diagonal. */
INLINE void transpose(Vector rows[LANES]) {
    UNROLLED for (int first = 0; first < LANES; first += 4) {
        Vector *four = rows + first;
        Vector even_low = SHUFFLE(four[0], four[2], ZIP, 0);
        Vector even_high = SHUFFLE(four[0], four[2], ZIP, 1);
        Vector odd_low = SHUFFLE(four[1], four[3], ZIP, 0);
        Vector odd_high = SHUFFLE(four[1], four[3], ZIP, 1);
        four[0] = SHUFFLE(even_low, odd_low, ZIP, 0);
        four[1] = SHUFFLE(even_low, odd_low, ZIP, 1);
        four[2] = SHUFFLE(even_high, odd_high, ZIP, 0);
        four[3] = SHUFFLE(even_high, odd_high, ZIP, 1);
    }
#if LANES >= 8
    SWAP_SQUARES(rows, 4)
#endif
#if LANES >= 16
    SWAP_SQUARES(rows, 8)
#endif
}
