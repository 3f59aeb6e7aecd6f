/* Fetches the next span's bytes a few cache lines at a time, while this span is worked on. Hardware
 * prefetch misses them: in BIL they lie in one short stretch for each band. */

typedef struct {
    uintptr_t stretch; /* not a pointer, since it may run past the scene */
    ptrdiff_t stride;
    int length; /* of a stretch, in bytes */
    int done;   /* of this one */
    int stretches;
    int pace; /* cache lines at each call of `look_ahead` */
} Stretches;

typedef struct {
    Stretches stored;
    Stretches gains;
} Lookahead;

static Stretches paced(Stretches bytes, int calls) {
    int cache_lines = bytes.stretches * ((bytes.length + CACHE_LINE - 1) / CACHE_LINE);
    bytes.pace = (cache_lines + calls - 1) / calls;
    return bytes;
}

static Stretches stored_bytes(const Source *source, int64_t line, int first_block) {
    const Array *stored = &source->stored;
    if (line == source->rows.shape[0]) return (Stretches){0};
    int32_t column = ((const int32_t *)source->columns.data)[first_block * BLOCK];
    int pixels = blocks_in_span(source, first_block) * BLOCK;
    bool is_planar = stored->strides[1] == stored->itemsize;
    Stretches bytes = {
        .stretch = (uintptr_t)(line_start(source, line) + column * stored->strides[1]),
        .stride = stored->strides[is_planar ? 2 : 1],
        .length = (int)((is_planar ? pixels : stored->shape[2]) * stored->itemsize),
        .stretches = is_planar ? (int)stored->shape[2] : pixels,
    };
    /* A stretch may begin in the cache line in which the span before it ends. */
    if (is_planar && first_block > 0) bytes.stretch += CACHE_LINE - 1;
    if (is_planar && first_block == 0) bytes.length += CACHE_LINE;
    return bytes;
}

static Stretches gain_bytes(const Source *source, int first_block) {
    const Array *gains = &source->gains;
    if (gains->shape[0] == 0) return (Stretches){0};
    return (Stretches){
        .stretch = (uintptr_t)(gains->data + first_block * gains->strides[0]),
        .stride = gains->strides[0],
        .length = (int)gains->strides[0],
        .stretches = gains->strides[0] ? blocks_in_span(source, first_block) : 0,
    };
}

/* Returns a lookahead for the span after this one, to be used up in this many calls. */
static Lookahead next_span(const Source *source, int64_t line, int first_block, int calls) {
    first_block += span_blocks(source);
    if (first_block >= blocks_in_line(source)) {
        first_block = 0;
        line++;
    }
    return (Lookahead){
        .stored = paced(stored_bytes(source, line, first_block), calls),
        .gains = paced(gain_bytes(source, first_block), calls),
    };
}

INLINE void fetch_some(Stretches *bytes) {
    Stretches now = *bytes;
    for (int i = 0; i < now.pace && now.stretches > 0; i++) {
        __builtin_prefetch((const void *)(now.stretch + (uintptr_t)now.done), 0, 2);
        now.done += CACHE_LINE;
        if (now.done >= now.length) {
            now.done = 0;
            now.stretch += (uintptr_t)now.stride;
            now.stretches--;
        }
    }
    *bytes = now;
}

INLINE void look_ahead(Lookahead *ahead) {
    if (ahead->stored.stretches) fetch_some(&ahead->stored);
    if (ahead->gains.stretches) fetch_some(&ahead->gains);
}
