/* From a block of stored values to a model's input, as scene/values/conversion.py defines it. */

enum { ZERO_LEVEL, BLANK_LEVEL, CENTRE_LEVEL };

static const float *levels_of(const Source *source, int level) {
    return (const float *)source->levels.data + level * used_bands(source);
}

INLINE Ints flag(float is_set) { return splat(is_set) != 0; }

/* Returns which of a vector's pixels are fill. */
static Ints find_fill(const float *pixels, int bands, const float *zero, const Rules *rules) {
    Vector middle = load(pixels + bands / 2 * BLOCK);
    Ints is_constant = middle == load(pixels + bands / 4 * BLOCK);
    Ints is_negative = middle <= zero[bands / 2];
    if (!any(is_constant | is_negative)) return (Ints){0}; /* two bands clear most pixels */
    for (int band = 0; band < bands; band++) {
        Vector values = load(pixels + band * BLOCK);
        is_constant &= values == middle;
        is_negative &= values <= zero[band];
        if (band % 8 == 7 && !any(is_constant | is_negative)) break;
    }
    Ints is_zero = is_constant & (middle == 0);
    Ints is_flat = is_constant & ~is_zero & flag(rules->flat_exists);
    is_negative &= ~is_zero & ~is_flat;
    return (is_zero & flag(rules->zero_is_fill)) | (is_flat & flag(rules->flat_is_fill)) |
           (is_negative & flag(rules->negative_is_fill));
}

/* Returns which of a vector's pixels have a value that is missing or saturated. */
static Ints find_missing(const float *pixels, int bands, const Rules *rules) {
    Ints is_measured = ~(Ints){0};
    for (int band = 0; band < bands; band++) {
        Vector values = load(pixels + band * BLOCK);
        is_measured &=
            (values > rules->floor) & (values < rules->ceiling) & (values != rules->nodata);
    }
    return ~is_measured;
}

/* Sets the channel after the bands to 1 at invalid pixels and to 0 elsewhere. Returns whether
 * there is any. */
static bool mark_invalid(const Source *source, float *block) {
    const Rules *rules = (const Rules *)source->rules.data;
    int bands = used_bands(source);
    bool has_fill = rules->zero_is_fill || rules->flat_is_fill || rules->negative_is_fill;
    Ints anywhere = {0};
    for (float *pixels = block; pixels < block + BLOCK; pixels += LANES) {
        Ints invalid = {0};
        if (has_fill) invalid |= find_fill(pixels, bands, levels_of(source, ZERO_LEVEL), rules);
        if (rules->checks_range) invalid |= find_missing(pixels, bands, rules);
        store(pixels + bands * BLOCK, choose(invalid, splat(1), splat(0)));
        anywhere |= invalid;
    }
    return any(anywhere);
}

/* Callers pass the three flags as constants where speed matters. */
INLINE void adjust(const Source *source, float *block, const float *gains, bool scales, bool blanks,
                   bool centres) {
    int bands = used_bands(source);
    const float *blank = levels_of(source, BLANK_LEVEL);
    const float *centre = levels_of(source, CENTRE_LEVEL);
    Ints invalid[VECTORS];
    EACH_VECTOR(j) invalid[j] = load(block + bands * BLOCK + j * LANES) != 0;
    for (int band = 0; band < bands; band++) {
        float mean = centre[band];
        EACH_VECTOR(j) {
            Vector values = load(block + band * BLOCK + j * LANES);
            if (scales) {
                const float *gain = gains + 2 * band * BLOCK + j * LANES;
                values = values * load(gain) + load(gain + BLOCK);
            }
            if (blanks) values = choose(invalid[j], splat(blank[band]), values);
            store(block + band * BLOCK + j * LANES, centres ? values - mean : values);
        }
    }
}

/* Marks the invalid pixels of the line's block of this index, applies gains and offsets, blanks
 * those pixels, and subtracts the centre if asked to. */
INLINE void to_model_units(const Source *source, int index, float *block, bool centres) {
    bool scales = source->gains.shape[0] > 0;
    const float *gains = NULL;
    if (scales) gains = (const float *)(source->gains.data + index * source->gains.strides[0]);
    if (mark_invalid(source, block)) {
        adjust(source, block, gains, scales, true, centres);
    } else if (scales) {
        adjust(source, block, gains, true, false, centres);
    } else if (centres) {
        adjust(source, block, gains, false, false, true);
    }
}
