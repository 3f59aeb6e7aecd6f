// What the kernels take from CUDA, for a CPU. warp.cpp runs each warp as 32 fibres.
#include <stddef.h>

#define DEVICE inline
#define KERNEL static void
#define PRAGMA(text)
#define __grid_constant__

struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(8) float2 {
    float x, y;
};
struct Index {
    unsigned x, y;
};

Index thread_index();
Index block_index();
#define threadIdx thread_index()
#define blockIdx block_index()

// These three need all lanes of the warp, as on a GPU.
unsigned shuffle(unsigned value, int lane);
void __syncwarp();
void mma(float (&upper)[2], float (&lower)[2], const unsigned (&a)[4], uint2 b);

unsigned to_bf16_pair(float low, float high);
float from_half(unsigned short bits);

template <class T> T __shfl_sync(unsigned, T value, int lane) {
    return __builtin_bit_cast(T, shuffle(__builtin_bit_cast(unsigned, value), lane));
}
template <class T> T __ldg(const T *from) { return *from; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float value) { return 1 / __builtin_sqrtf(value); }
#define __expf __builtin_expf
#define __logf __builtin_logf
#define fabsf __builtin_fabsf
#define fminf __builtin_fminf
#define fmaxf __builtin_fmaxf

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) {
        result |= (unsigned)(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    }
    return result;
}

// What the driver's double finds under a kernel's name.
struct Entry {
    void (*run)(const void *argument);
    size_t argument_size;
};

template <class Job> Job argument_of(void (*)(Job));

#define EXPORT(name)                                                                               \
    extern "C" const Entry entry_##name = {                                                        \
        [](const void *job) { name(*(const decltype(argument_of(name)) *)job); },                  \
        sizeof(argument_of(name))};
