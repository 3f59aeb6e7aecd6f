/* Rings of lines, and the layers that look at a pixel's neighbours through them.
 *
 * A layer that a later stage reads keeps its last few lines, so no line is computed twice. */

enum { MAX_TAPS = 2 * MAX_RADIUS + 1 };

/* Where the engine is: in which line since the start, and at which block of it. */
typedef struct {
    float *rings;
    ptrdiff_t pitch; /* floats in a row of `rings` */
    int64_t line;
    ptrdiff_t column;
} Place;

static ptrdiff_t channel_stride(const Ring *ring, const Place *place) {
    return ring->is_planar ? place->pitch : BLOCK;
}

/* Points `lines` at the current block's first channel in the step's centre line, and in `radius`
 * lines above and below it, which lie `dilation` apart. */
INLINE void find_lines(const Ring *ring, const Place *place, int radius, int dilation,
                       float **lines) {
    ptrdiff_t slot = (place->line - ring->age - radius * dilation) % ring->depth;
    ptrdiff_t inset = ring->is_planar ? MAX_RADIUS + place->column : place->column * ring->channels;
    for (int i = 0; i <= 2 * radius; i++) {
        lines[i] = place->rings + (ring->first_row + slot * ring->channels) * place->pitch + inset;
        slot += dilation;
        if (slot >= ring->depth) slot -= ring->depth;
    }
}

INLINE void copy_block(const float *from, ptrdiff_t from_stride, int channels, float *to,
                       ptrdiff_t to_stride) {
    for (int channel = 0; channel < channels; channel++) {
        EACH_VECTOR(j) {
            store(to + channel * to_stride + j * LANES,
                  load(from + channel * from_stride + j * LANES));
        }
    }
}

static void load_from_ring(const Ring *ring, const Place *place, float *to) {
    float *line;
    find_lines(ring, place, 0, 1, &line);
    copy_block(line, channel_stride(ring, place), ring->channels, to, BLOCK);
}

static void store_in_ring(const Ring *ring, const Place *place, const float *from) {
    float *line;
    find_lines(ring, place, 0, 1, &line);
    copy_block(from, BLOCK, ring->channels, line, channel_stride(ring, place));
}

/* A channel's weights are its bias, and then its kernel. */
INLINE void filter_channels(int radius, const Step *step, const Place *place, const float *weights,
                            float *to) {
    float *lines[MAX_TAPS];
    ptrdiff_t dilation = step->dilation;
    find_lines(&step->ring, place, radius, step->dilation, lines);
    Vector floor = splat(step->has_relu ? 0 : -__builtin_inff());
    for (int channel = 0; channel < step->channels; channel++) {
        Vector sums[VECTORS];
        EACH_VECTOR(j) sums[j] = splat(*weights);
        weights++;
        for (int down = 0; down <= 2 * radius; down++) {
            const float *from = lines[down] + channel * place->pitch - radius * dilation;
            Vector row[VECTORS]; /* a separate sum, so that the rows can overlap in time */
            EACH_VECTOR(j) row[j] = weights[0] * load(from + j * LANES);
            for (int across = 1; across <= 2 * radius; across++) {
                from += dilation;
                EACH_VECTOR(j) row[j] += weights[across] * load(from + j * LANES);
            }
            EACH_VECTOR(j) sums[j] += row[j];
            weights += 2 * radius + 1;
        }
        EACH_VECTOR(j) store(to + channel * BLOCK + j * LANES, larger(floor, sums[j]));
    }
}

static void depthwise(const Step *step, const Place *place, const float *weights, float *to) {
    switch (step->size) { /* the cells' two sizes get unrolled loops */
    case 1: filter_channels(1, step, place, weights, to); break;
    case 2: filter_channels(2, step, place, weights, to); break;
    default: filter_channels(step->size, step, place, weights, to); break;
    }
}

/* Points `taps` at the current block, shifted by each offset along the line or down the lines. */
static void find_taps(const Ring *ring, const Place *place, int radius, bool is_down,
                      float **taps) {
    if (is_down) {
        find_lines(ring, place, radius, 1, taps);
        return;
    }
    float *line;
    find_lines(ring, place, 0, 1, &line);
    for (int tap = 0; tap <= 2 * radius; tap++) taps[tap] = line + tap - radius;
}

/* Gives each tap the weight exp(-decay * distance - edge_stop * contrast). */
static void weigh_taps(const Step *step, const Place *place, float decay, float edge_stop,
                       float *weights) {
    int radius = step->size;
    float *taps[MAX_TAPS];
    find_taps(&step->guide, place, radius, step->operation == SUM_DOWN, taps);
    ptrdiff_t stride = channel_stride(&step->guide, place);
    for (int distance = 1; distance <= radius; distance++) {
        Vector before[VECTORS] = {0};
        Vector after[VECTORS] = {0};
        for (ptrdiff_t i = 0; i < step->guide.channels * stride; i += stride) {
            EACH_VECTOR(j) {
                Vector centre = load(taps[radius] + i + j * LANES);
                Vector difference = load(taps[radius - distance] + i + j * LANES) - centre;
                before[j] += difference * difference;
                difference = load(taps[radius + distance] + i + j * LANES) - centre;
                after[j] += difference * difference;
            }
        }
        float fading = -decay * (float)distance;
        EACH_VECTOR(j) {
            store(weights + (radius - distance) * BLOCK + j * LANES,
                  fading - edge_stop * before[j]);
            store(weights + (radius + distance) * BLOCK + j * LANES, fading - edge_stop * after[j]);
        }
    }
    EACH_VALUE(i, radius) {
        float *later = weights + (radius + 1) * BLOCK;
        store(weights + i, exponential(load(weights + i)));
        store(later + i, exponential(load(later + i)));
    }
    EACH_VALUE(i, 1) store(weights + radius * BLOCK + i, splat(1));
}

enum { SUMMED_AT_ONCE = 4 };

/* Sums `count` channels from the offset `first` on. Callers pass `count` as a constant. */
INLINE void sum_taps(int count, float *const *taps, int radius, const float *weights,
                     ptrdiff_t first, ptrdiff_t stride, float *to) {
    Vector sums[SUMMED_AT_ONCE][VECTORS] = {0};
    for (int tap = 0; tap <= 2 * radius; tap++) {
        EACH_VECTOR(j) {
            Vector weight = load(weights + tap * BLOCK + j * LANES);
            UNROLLED for (int c = 0; c < count; c++) {
                sums[c][j] += weight * load(taps[tap] + first + c * stride + j * LANES);
            }
        }
    }
    UNROLLED for (int c = 0; c < count; c++) EACH_VECTOR(j)
        store(to + c * BLOCK + j * LANES, sums[c][j]);
}

/* One pass of the window that stops at edges. */
static void edge_sum(const Step *step, const Place *place, float decay, float edge_stop,
                     float *to) {
    float weights[MAX_TAPS * BLOCK] __attribute__((aligned(CACHE_LINE)));
    float *taps[MAX_TAPS];
    weigh_taps(step, place, decay, edge_stop, weights);
    find_taps(&step->ring, place, step->size, step->operation == SUM_DOWN, taps);
    ptrdiff_t stride = channel_stride(&step->ring, place);
    int channel = 0;
    for (; channel + SUMMED_AT_ONCE <= step->channels; channel += SUMMED_AT_ONCE) {
        sum_taps(SUMMED_AT_ONCE, taps, step->size, weights, channel * stride, stride,
                 to + channel * BLOCK);
    }
    for (; channel < step->channels; channel++) {
        sum_taps(1, taps, step->size, weights, channel * stride, stride, to + channel * BLOCK);
    }
}
