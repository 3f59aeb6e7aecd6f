/* The converter alone: stored lines to the float32 pixels that ONNX Runtime and TensorRT take. */

/* Spectra being copied from the cache to the output. They go in small steps, so that the
 * memory works while the next ones are transposed. */
typedef struct {
    const float *from;
    float *to;
    ptrdiff_t left;
} Outflow;

/* A tile is too large to stay in the cache. On x86, a store that skips the cache need not read the
 * old value first; Arm cores notice by themselves that whole cache lines are written. */
INLINE void write_vector(const Outflow *flow) {
#if defined(USE_AVX512)
    _mm512_stream_ps(flow->to, load(flow->from));
#elif defined(USE_AVX2)
    _mm256_stream_ps(flow->to, load(flow->from));
#else
    store(flow->to, load(flow->from));
#endif
}

INLINE void write_value(const Outflow *flow) {
#if defined(USE_AVX512) || defined(USE_AVX2)
    int bits;
    memcpy(&bits, flow->from, sizeof bits);
    _mm_stream_si32((int *)flow->to, bits);
#else
    *flow->to = *flow->from;
#endif
}

INLINE void advance(Outflow *flow, int floats) {
    flow->from += floats;
    flow->to += floats;
    flow->left -= floats;
}

INLINE void write_some(Outflow *flow) {
    if (flow->left < LANES * LANES) return;
    UNROLLED for (int i = 0; i < LANES; i++) {
        write_vector(flow);
        advance(flow, LANES);
    }
}

INLINE void write_rest(Outflow *flow) {
    for (; flow->left >= LANES; advance(flow, LANES)) write_vector(flow);
    for (; flow->left > 0; advance(flow, 1)) write_value(flow);
}

/* Returns a flow whose first few values are written, so that its vectors are aligned. */
INLINE Outflow start_flow(const float *from, float *to, ptrdiff_t count) {
    Outflow flow = {from, to, count};
    for (; flow.left > 0 && (uintptr_t)flow.to % sizeof(Vector); advance(&flow, 1)) {
        write_value(&flow);
    }
    return flow;
}

/* Turns one vector of pixels into their spectra, one after another. */
INLINE void to_spectra(const float *pixels, int bands, float *to, Outflow *flow, Lookahead *ahead) {
    if (bands < LANES) {
        for (int i = 0; i < LANES * bands; i++) to[i] = pixels[i % bands * BLOCK + i / bands];
        return;
    }
    for (int next = 0; next < bands; next += LANES) {
        ptrdiff_t band = next + LANES <= bands ? next : bands - LANES;
        Vector square[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = load(pixels + (band + i) * BLOCK);
        transpose(square);
        float *spectrum = to + band;
        UNROLLED for (int i = 0; i < LANES; i++, spectrum += bands) store(spectrum, square[i]);
        write_some(flow);
        look_ahead(ahead);
    }
}

/* Writes `count` pixels of a block, from the output's pixel `place` on. Each vector of pixels has a
 * buffer of its own, so that one is filled while the one before it flows out. */
INLINE void write_block(const ConvertJob *job, const float *block, int count, int64_t place,
                        Outflow *flow, Lookahead *ahead) {
    int bands = used_bands(&job->source);
    if (count <= LANES) write_rest(flow); /* it is in the only buffer that is used */
    for (int pixel = 0; pixel < count; pixel += LANES) {
        float *spectra = (float *)job->spectra.data + pixel * bands;
        int pixels = count - pixel < LANES ? count - pixel : LANES;
        to_spectra(block + pixel, bands, spectra, flow, ahead);
        write_rest(flow);
        *flow = start_flow(spectra, (float *)job->values.data + (place + pixel) * bands,
                           pixels * bands);
    }
    char *invalid = job->invalid.data + place;
    for (int pixel = 0; pixel < count; pixel++) invalid[pixel] = block[bands * BLOCK + pixel] != 0;
}

static void convert(const ConvertJob *job) {
    const Source *source = &job->source;
    int64_t width = job->values.shape[1];
    int count = width < BLOCK ? (int)width : BLOCK;
    int squares = span_blocks(source) * VECTORS * ((used_bands(source) + LANES - 1) / LANES);
    Outflow flow = {0};
    for (int64_t line = 0; line < source->rows.shape[0]; line++) {
        for (int first = 0; first < blocks_in_line(source); first += span_blocks(source)) {
            read_span(source, line, first);
            Lookahead ahead = next_span(source, line, first, squares);
            for (int i = 0; i < blocks_in_span(source, first); i++) {
                int64_t column = (int64_t)(first + i) * BLOCK;
                if (column + count > width) column = width - count;
                to_model_units(source, line, first + i, block_of_span(source, i), false);
                write_block(job, block_of_span(source, i), count, line * width + column, &flow,
                            &ahead);
            }
        }
    }
    write_rest(&flow);
#if defined(USE_AVX512) || defined(USE_AVX2)
    _mm_sfence(); /* stores that skip the cache are not ordered otherwise */
#endif
}
