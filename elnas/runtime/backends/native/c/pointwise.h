/* The other layers that read a single pixel. Each reads and writes blocks of `channels`
 * channels; runtime/model/layers.py says what they compute. */

#define EACH_VALUE(i, channels) for (int i = 0; i < (channels) * BLOCK; i += LANES)
#define EACH_CHANNEL(i, channels) for (int i = 0; i < (channels) * BLOCK; i += BLOCK)

static void sigmoid(const float *from, int channels, float *to) {
    EACH_VALUE(i, channels) store(to + i, 1 / (1 + exponential(-load(from + i))));
}

static void absolute(const float *from, int channels, float *to) {
    EACH_VALUE(i, channels) store(to + i, (Vector)((Bits)load(from + i) & 0x7fffffff));
}

static void brightness(const float *from, int channels, float darkest, float *to) {
    const float *gauge = from + (channels - 1) * BLOCK;
    EACH_VALUE(i, 1) store(to + i, larger(splat(darkest), load(gauge + i) + 1));
}

static void divide(const float *from, const float *divisor, int channels, float *to) {
    Vector factor[VECTORS];
    EACH_VECTOR(j) factor[j] = 1 / load(divisor + j * LANES);
    EACH_CHANNEL(i, channels) {
        EACH_VECTOR(j) store(to + i + j * LANES, load(from + i + j * LANES) * factor[j]);
    }
}

static void clipped_logarithm(const float *from, int channels, float low, float high, float *to) {
    EACH_VALUE(i, channels) {
        store(to + i, logarithm(smaller(splat(high), larger(splat(low), load(from + i)))));
    }
}

static void product(const float *from, const float *factors, int channels, float *to) {
    EACH_VALUE(i, channels) store(to + i, load(from + i) * load(factors + i));
}

static void squared_length(const float *from, int channels, float *to) {
    Vector sums[VECTORS] = {0};
    EACH_CHANNEL(i, channels) {
        EACH_VECTOR(j) sums[j] += load(from + i + j * LANES) * load(from + i + j * LANES);
    }
    EACH_VECTOR(j) store(to + j * LANES, sums[j]);
}

static void minimum(const float *from, int channels, float *to) {
    Vector least[VECTORS];
    EACH_VECTOR(j) least[j] = load(from + j * LANES);
    EACH_CHANNEL(i, channels)
        EACH_VECTOR(j) least[j] = smaller(least[j], load(from + i + j * LANES));
    EACH_VECTOR(j) store(to + j * LANES, least[j]);
}

/* `terms` holds a rate and a weight for each Gaussian. */
static void gaussians(const float *from, int channels, const float *terms, int count, float *to) {
    EACH_CHANNEL(i, channels) {
        Vector sums[VECTORS] = {0};
        for (const float *term = terms; term < terms + 2 * count; term += 2) {
            EACH_VECTOR(j) sums[j] += term[1] * exponential(term[0] * load(from + i + j * LANES));
        }
        EACH_VECTOR(j) store(to + i + j * LANES, sums[j]);
    }
}

static void votes(const float *from, int channels, float *to) {
    Vector most[VECTORS];
    Vector squares[VECTORS] = {0};
    EACH_VECTOR(j) most[j] = load(from + j * LANES);
    EACH_CHANNEL(i, channels)
        EACH_VECTOR(j) most[j] = larger(most[j], load(from + i + j * LANES));
    EACH_CHANNEL(i, channels) {
        EACH_VECTOR(j) {
            Vector root = exponential(load(from + i + j * LANES) - most[j]);
            squares[j] += root * root;
            store(to + i + j * LANES, root);
        }
    }
    float length[BLOCK];
    EACH_VECTOR(j) store(length + j * LANES, square_root(squares[j]));
    divide(to, length, channels, to);
}
