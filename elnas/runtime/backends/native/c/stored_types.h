/* Turns LANES adjacent stored values of any type and byte order into floats. */

/* A type is its NumPy kind and its size, in one number that a switch can take. */
#define TYPE(kind, size) ((kind) * 16 + (size))
#define SIZE_OF(type) ((type) % 16)
#define EACH_TYPE(f)                                                                               \
    f('u', 1) f('u', 2) f('u', 4) f('u', 8) f('i', 1) f('i', 2) f('i', 4) f('i', 8) f('f', 2)      \
        f('f', 4) f('f', 8)

static int type_of(const Array *array) {
    return (int)TYPE(array->kind == 'b' ? 'u' : array->kind, array->itemsize);
}

#define RETURN_CONVERTED(from, stored_type, result_type)                                           \
    do {                                                                                           \
        LANES_OF(stored_type) values;                                                              \
        memcpy(&values, from, sizeof values);                                                      \
        return __builtin_convertvector(values, result_type);                                       \
    } while (0)

INLINE Bits widen_bytes(const char *from) {
#if defined(USE_AVX512)
    return (Bits)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(USE_AVX2)
    return (Bits)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
#else
    RETURN_CONVERTED(from, uint8_t, Bits);
#endif
}

INLINE Bits widen_pairs(const char *from) {
#if defined(USE_AVX512)
    return (Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
#elif defined(USE_AVX2)
    return (Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
#elif defined(USE_NEON)
    return (Bits)vmovl_u16(vreinterpret_u16_u8(vld1_u8((const uint8_t *)from)));
#else
    RETURN_CONVERTED(from, uint16_t, Bits);
#endif
}

/* Returns values of up to four bytes, each in the low bytes of its lane and in this CPU's order. */
INLINE Bits load_bits(const char *from, int size, bool is_swapped) {
    if (size == 1) return widen_bytes(from);
    Bits bits;
    if (size == 2) {
        bits = widen_pairs(from);
    } else {
        memcpy(&bits, from, sizeof bits);
    }
    if (!is_swapped) return bits;
    bits = (bits >> 8 & 0x00ff00ff) | (bits & 0x00ff00ff) << 8;
    return size == 2 ? bits : bits >> 16 | bits << 16;
}

INLINE Vector from_half(Bits half) {
    Bits magnitude = half & 0x7fff;
    Vector normal = (Vector)((magnitude << 13) + ((127 - 15) << 23));
    Vector tiny = __builtin_convertvector((Ints)magnitude, Vector) * 0x1p-24f;
    Vector not_finite = (Vector)(magnitude << 13 | 0x7f800000);
    Vector value = choose(magnitude >= 0x7c00, not_finite, choose(magnitude < 0x400, tiny, normal));
    return (Vector)((Bits)value | (half & 0x8000) << 16);
}

INLINE Vector load_eight_bytes(const char *from, int type, bool is_swapped) {
    uint64_t words[LANES];
    if (is_swapped) {
        memcpy(words, from, sizeof words);
        for (int lane = 0; lane < LANES; lane++) words[lane] = __builtin_bswap64(words[lane]);
        from = (const char *)words;
    }
    if (type == TYPE('u', 8)) RETURN_CONVERTED(from, uint64_t, Vector);
    if (type == TYPE('i', 8)) RETURN_CONVERTED(from, int64_t, Vector);
    RETURN_CONVERTED(from, double, Vector);
}

/* Callers pass `type` as a constant, so that only its own branch is compiled. */
INLINE Vector load_stored(const char *from, int type, bool is_swapped) {
    if (SIZE_OF(type) == 8) return load_eight_bytes(from, type, is_swapped);
    Bits bits = load_bits(from, SIZE_OF(type), is_swapped);
    switch (type) {
    case TYPE('f', 4): return (Vector)bits;
    case TYPE('f', 2): return from_half(bits);
    case TYPE('u', 4): return __builtin_convertvector(bits, Vector);
    case TYPE('i', 1): return __builtin_convertvector((Ints)(bits << 24) >> 24, Vector);
    case TYPE('i', 2): return __builtin_convertvector((Ints)(bits << 16) >> 16, Vector);
    default: return __builtin_convertvector((Ints)bits, Vector);
    }
}
