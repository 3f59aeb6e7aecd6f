/* Reads a span of one line, in any layout, into blocks of floats: [block][used band][pixel]. */

enum { CACHE_LINE = 64 };

typedef struct {
    int32_t first;
    int32_t length;
} Run;

/* One run of bands of some blocks of one line, and where it goes. */
typedef struct {
    const char *line; /* column 0 of the run's first band */
    const int32_t *columns;
    int blocks;
    int bands;
    ptrdiff_t column_stride;
    ptrdiff_t band_stride;
    bool is_swapped;
    float *to;
    ptrdiff_t block_size; /* floats between the blocks in `to` */
} Piece;

static int used_bands(const Source *source) { return (int)source->levels.shape[1]; }

static int blocks_in_line(const Source *source) {
    return (int)(source->columns.shape[0] / BLOCK - source->shares.shape[0]);
}

static int span_blocks(const Source *source) { return (int)source->pixels.shape[0]; }

static int blocks_in_span(const Source *source, int first_block) {
    int left = blocks_in_line(source) - first_block;
    return left < span_blocks(source) ? left : span_blocks(source);
}

static float *block_of_span(const Source *source, int block) {
    return (float *)source->pixels.data + (ptrdiff_t)block * (used_bands(source) + 1) * BLOCK;
}

static const char *line_start(const Source *source, int64_t line) {
    return source->stored.data +
           ((const int32_t *)source->rows.data)[line] * source->stored.strides[0];
}

static bool are_adjacent(const int32_t *columns, int count) {
    int32_t gaps = 0;
    for (int i = 0; i < count; i++) gaps |= columns[i] - columns[0] - i;
    return gaps == 0;
}

/* BIL and BSQ: a band's pixels are adjacent, as in a block. */
INLINE void read_planar(Piece piece, int type) {
    const char *from = piece.line + piece.columns[0] * piece.column_stride;
    for (int band = 0; band < piece.bands; band++) {
        const char *values = from + band * piece.band_stride;
        for (int block = 0; block < piece.blocks; block++) {
            float *to = piece.to + block * piece.block_size + band * BLOCK;
            EACH_VECTOR(j) {
                store(to + j * LANES, load_stored(values, type, piece.is_swapped));
                values += LANES * SIZE_OF(type);
            }
        }
    }
}

/* BIP: a pixel's bands are adjacent, so squares of values are transposed. The last may overlap. */
INLINE void read_interleaved(Piece piece, int type) {
    for (int pixel = 0; pixel < BLOCK; pixel += LANES) {
        const char *spectra[LANES];
        for (int i = 0; i < LANES; i++) {
            spectra[i] = piece.line + piece.columns[pixel + i] * piece.column_stride;
        }
        for (int next = 0; next < piece.bands; next += LANES) {
            int band = next + LANES <= piece.bands ? next : piece.bands - LANES;
            Vector square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) {
                square[i] = load_stored(spectra[i] + band * SIZE_OF(type), type, piece.is_swapped);
            }
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) {
                store(piece.to + (band + i) * BLOCK + pixel, square[i]);
            }
        }
    }
}

/* Anything else, such as mirrored columns at a scene's side: value by value, a few bands at a
 * time, since a vector cannot be loaded quickly from values that were stored a moment ago. */
INLINE void read_scattered(Piece piece, int type) {
    enum { BANDS_AT_ONCE = 8 };
    char gathered[BANDS_AT_ONCE * BLOCK * sizeof(double)];
    for (int first = 0; first < piece.bands; first += BANDS_AT_ONCE) {
        int bands = piece.bands - first < BANDS_AT_ONCE ? piece.bands - first : BANDS_AT_ONCE;
        for (int band = 0; band < bands; band++) {
            const char *from = piece.line + (first + band) * piece.band_stride;
            UNROLLED for (int pixel = 0; pixel < BLOCK; pixel++) {
                memcpy(gathered + (band * BLOCK + pixel) * SIZE_OF(type),
                       from + piece.columns[pixel] * piece.column_stride, SIZE_OF(type));
            }
        }
        for (int i = 0; i < bands * BLOCK; i += LANES) {
            Vector values = load_stored(gathered + i * SIZE_OF(type), type, piece.is_swapped);
            store(piece.to + first * BLOCK + i, values);
        }
    }
}

INLINE void read_piece(Piece piece, int type) {
    bool is_planar = piece.column_stride == SIZE_OF(type);
    bool is_interleaved = piece.band_stride == SIZE_OF(type) && piece.bands >= LANES;
    for (int left = piece.blocks; left > 0; left -= piece.blocks) {
        piece.blocks = is_planar && are_adjacent(piece.columns, left * BLOCK) ? left : 1;
        if (is_planar && are_adjacent(piece.columns, BLOCK)) {
            read_planar(piece, type);
        } else if (is_interleaved) {
            read_interleaved(piece, type);
        } else {
            read_scattered(piece, type);
        }
        piece.columns += piece.blocks * BLOCK;
        piece.to += piece.blocks * piece.block_size;
    }
}

/* Fills `to` with the stored values of this many blocks. */
static void read_blocks(const Source *source, int64_t line, int first_block, int count, float *to) {
    const Run *runs = (const Run *)source->runs.data;
    Piece piece = {
        .columns = (const int32_t *)source->columns.data + first_block * BLOCK,
        .blocks = count,
        .column_stride = source->stored.strides[1],
        .band_stride = source->stored.strides[2],
        .is_swapped = source->stored.is_swapped,
        .to = to,
        .block_size = (used_bands(source) + 1) * BLOCK,
    };
    for (int64_t run = 0; run < source->runs.shape[0]; run++) {
        piece.line = line_start(source, line) + runs[run].first * piece.band_stride;
        piece.bands = runs[run].length;
        switch (type_of(&source->stored)) {
#define READ_AS(kind, size)                                                                        \
    case TYPE(kind, size): read_piece(piece, TYPE(kind, size)); break;
            EACH_TYPE(READ_AS)
        }
        piece.to += piece.bands * BLOCK;
    }
}

/* Fills `source->pixels` with the span that begins at `first_block`. */
static void read_span(const Source *source, int64_t line, int first_block) {
    int count = blocks_in_span(source, first_block);
    read_blocks(source, line, first_block, count, block_of_span(source, 0));
}
