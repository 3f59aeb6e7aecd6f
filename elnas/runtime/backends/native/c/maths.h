/* The exponential and the logarithm of vectors, both to a few units in the last place. */

/* exp(x) = 2^n exp(r), with n whole and |r| <= ln(2) / 2. Beyond +-87 it stays as it is there. */
INLINE Vector exponential(Vector x) {
    const float rounder = 12582912.f + 127; /* adding it leaves n + 127 in the lowest bits */
    x = smaller(splat(87), larger(splat(-87), x));
    Vector shifted = x * 1.44269504f + rounder;
    Vector n = shifted - rounder;
    Vector r = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln(2) in two parts */
    Vector series = 0.166665052f + r * (0.0419175074f + r * 0.00836914849f);
    series = 1 + r * (1 + r * (0.499988694f + r * series));
    return series * (Vector)((Bits)shifted << 23);
}

/* log(x) = n ln(2) + 2 atanh((m - 1) / (m + 1)), with x = 2^n m and m within sqrt(2) of 1. */
INLINE Vector logarithm(Vector x) {
    const uint32_t root_of_half = 0x3f3504f3;
    Ints n = (Ints)((Bits)x - root_of_half) >> 23;
    Vector m = (Vector)((Bits)x - ((Bits)n << 23));
    Vector s = (m - 1) / (m + 1);
    Vector square = s * s;
    Vector series = s * (2 + square * (2 / 3.f + square * (2 / 5.f + square * (2 / 7.f))));
    Vector nan_if_not_finite = x - x;
    return __builtin_convertvector(n, Vector) * 0.693147181f + series + nan_if_not_finite;
}
