/* The converter alone: stored lines to the float32 pixels that ONNX Runtime and TensorRT take. */

/* Writes the first `count` pixels of a block as spectra, one after another. */
static void write_spectra(const float *block, int bands, int count, float *to, Lookahead *ahead) {
    int pixel = 0;
    for (; bands >= LANES && pixel + LANES <= count; pixel += LANES) {
        for (int next = 0; next < bands; next += LANES) {
            int band = next + LANES <= bands ? next : bands - LANES;
            Vector square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) {
                square[i] = load(block + (band + i) * BLOCK + pixel);
            }
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) {
                store(to + (pixel + i) * bands + band, square[i]);
            }
            look_ahead(ahead);
        }
    }
    for (; pixel < count; pixel++) {
        for (int band = 0; band < bands; band++)
            to[pixel * bands + band] = block[band * BLOCK + pixel];
    }
}

static void convert(const ConvertJob *job) {
    const Source *source = &job->source;
    int bands = used_bands(source);
    int64_t width = job->values.shape[1];
    int count = width < BLOCK ? (int)width : BLOCK;
    int squares = SPAN / LANES * (bands / LANES) + 1;
    for (int64_t line = 0; line < source->rows.shape[0]; line++) {
        for (int first = 0; first < blocks_in_line(source); first += SPAN_BLOCKS) {
            read_span(source, line, first);
            Lookahead ahead = next_span(source, line, first, squares);
            for (int i = 0; i < blocks_in_span(source, first); i++) {
                float *block = block_of_span(source, i);
                to_model_units(source, first + i, block, false);
                int64_t column = (int64_t)(first + i) * BLOCK;
                int64_t place = line * width + (column + count <= width ? column : width - count);
                write_spectra(block, bands, count, (float *)job->values.data + place * bands,
                              &ahead);
                for (int pixel = 0; pixel < count; pixel++) {
                    job->invalid.data[place + pixel] = block[bands * BLOCK + pixel] != 0;
                }
            }
        }
    }
}
