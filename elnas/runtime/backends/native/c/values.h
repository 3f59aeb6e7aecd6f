/* From a block of stored values to a model's input, as scene/values/recipe.py defines it. */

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
    Ints is_flat = is_constant & ~is_zero & (middle >= rules->least_flat);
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

/* Overwrites a block's holes: with their neighbour before them, or else with their final value. */
static void fill_holes(const Source *source, const Damage *damage, float *block, bool is_final) {
    const Repair *repair = (const Repair *)source->repairs.data + damage->first_repair;
    const float *weights = (const float *)source->repair_weights.data;
    weights += (ptrdiff_t)damage->first_repair * 4 * BLOCK;
    for (int i = 0; i < damage->repairs; i++, repair++, weights += 4 * BLOCK) {
        for (int pixel = 0; pixel < BLOCK; pixel += LANES) {
            const float *own = weights + pixel;
            float *hole = block + repair->band * BLOCK + pixel;
            Vector value = load(block + repair->before * BLOCK + pixel);
            if (is_final) {
                Vector after = load(block + repair->after * BLOCK + pixel);
                value = value * load(own + BLOCK) + after * load(own + 2 * BLOCK);
                value += load(own + 3 * BLOCK);
            }
            store(hole, choose(load(own) != 0, value, load(hole)));
        }
    }
}

/* Converts the block of this index but for its dead columns. It subtracts the centre if asked. */
INLINE void convert_block(const Source *source, int index, float *block, bool centres) {
    const Damage *damage = (const Damage *)source->damage.data + index;
    bool scales = source->gains.shape[0] > 0;
    const float *gains = NULL;
    if (scales) gains = (const float *)(source->gains.data + index * source->gains.strides[0]);
    if (damage->repairs) fill_holes(source, damage, block, false);
    bool has_invalid = mark_invalid(source, block);
    if (damage->repairs) fill_holes(source, damage, block, true);
    if (has_invalid) {
        adjust(source, block, gains, scales, true, centres);
    } else if (scales) {
        adjust(source, block, gains, true, false, centres);
    } else if (centres) {
        adjust(source, block, gains, false, false, true);
    }
}

/* Converts a block that has dead columns: those become a blend with its partner's pixels. */
static void convert_with_partner(const Source *source, int64_t line, int index, float *block,
                                 bool centres) {
    int partner = ((const Damage *)source->damage.data)[index].partner;
    const float *shares = (const float *)source->shares.data;
    shares += (ptrdiff_t)(partner - blocks_in_line(source)) * BLOCK;
    float *other = (float *)source->partner_pixels.data;
    int marks = used_bands(source) * BLOCK;
    read_blocks(source, line, partner, 1, other);
    convert_block(source, index, block, false);
    convert_block(source, partner, other, false);
    for (int i = 0; i < marks; i += LANES) {
        Vector own = load(block + i);
        store(block + i, own + load(shares + i % BLOCK) * (load(other + i) - own));
    }
    for (int i = marks; i < marks + BLOCK; i += LANES) {
        store(block + i, larger(load(block + i), load(other + i)));
    }
    adjust(source, block, NULL, false, true, centres);
}

/* Turns the stored values of a line's block into the model's, with a mark at invalid pixels. */
INLINE void to_model_units(const Source *source, int64_t line, int index, float *block,
                           bool centres) {
    if (((const Damage *)source->damage.data)[index].partner) {
        convert_with_partner(source, line, index, block, centres);
    } else {
        convert_block(source, index, block, centres);
    }
}
