// How threads share pixels, and the few instructions that CUDA C++ has no intrinsic for.
//
// A warp takes 32 neighbouring pixels of one line, and the warps of a block take the same columns
// of consecutive lines. Four lanes, a quad, share four pixels and divide their channels, which is
// how a tensor core holds a matrix. No kernel needs shared memory or a barrier.

constexpr int WARP = 32;
constexpr int LINES_IN_BLOCK = 4;
constexpr unsigned ALL_LANES = ~0u;

#ifdef __CUDACC__ // the tests define these for a CPU
#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ __launch_bounds__(WARP *LINES_IN_BLOCK) void
#define PRAGMA(text) _Pragma(#text)

DEVICE float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE unsigned to_bf16_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// The warp adds a [16, 16] times b [16, 8] to the rows `upper` and `lower`, which lie 8 apart.
DEVICE void mma(float (&upper)[2], float (&lower)[2], const unsigned (&a)[4], uint2 b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y));
}
#endif

// A short loop is unrolled, which keeps the arrays that it indexes in registers. A long one stays
// a loop, and its arrays go to local memory.
#define EACH(i, count) PRAGMA(unroll((count) <= 16 ? (count) : 1)) for (int i = 0; i < (count); i++)
#define ROLLED PRAGMA(unroll 1)

DEVICE int lane() { return (int)threadIdx.x; }
DEVICE int quad() { return lane() / 4; }
DEVICE int quad_lane() { return lane() % 4; }
DEVICE int warp_in_line() { return (int)blockIdx.x; }
DEVICE int line_in_batch() { return (int)(blockIdx.y * LINES_IN_BLOCK + threadIdx.y); }

template <class T> DEVICE T from_quad_lane(T value, int other) {
    return __shfl_sync(ALL_LANES, value, 4 * quad() + other);
}

// Joins the values of a quad's four lanes, and gives each of them the result.
template <class T, class Join> DEVICE T across_quad(T value, Join join) {
    value = join(value, from_quad_lane(value, quad_lane() ^ 1));
    return join(value, from_quad_lane(value, quad_lane() ^ 2));
}

// Returns values[quad_lane()] without indexing, which would take the array out of registers.
template <class T> DEVICE T own_of_four(const T (&values)[4]) {
    T own = values[0];
    EACH(p, 4) own = p == quad_lane() ? values[p] : own;
    return own;
}
