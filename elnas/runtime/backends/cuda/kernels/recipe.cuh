// From stored values to a model's input, as scene/values/recipe.py defines it. Each stored value is
// read once, 16 bands at a time. device_tables.py writes the tables.

// Which stored values are not measurements. Flags are 0 or 1.
struct Rules {
    float checks_range; // whether the next three apply
    float floor;        // a measurement lies strictly between these two
    float ceiling;
    float nodata; // NaN if there is none
    float zero_is_fill;
    float flat_is_fill;
    float negative_is_fill;
    float least_flat; // below this, one value throughout is an ordinary spectrum
};

struct alignas(16) Band {
    short stored_index;
    short used_index;
    float zero; // the stored value at and below which nothing is measured
    float gain;
    float offset; // with the centre taken off, as in every table here
};

// The gains and offsets of a quad's pixels in one band.
struct alignas(16) Scales {
    float gains[4];
    float offsets[4];
};

// A hole. Each thread has a list of its own, in the order of the bands, which ends with step -1.
struct Repair {
    int step; // of 16 bands
    int slot;
    int before; // used bands
    int after;
    float weights[3]; // of those two, and a constant
};

// A dead column is the sum of two readings, of the live columns before and after it, whose shares
// are in the scales. So the tables along a line have a second half, if any column is dead.
struct Recipe {
    const Band *bands;        // padded to whole steps with copies of the last
    const int *columns;       // the stored column of each pixel
    const int *readings;      // for each warp, 1 or 2
    const Scales *scales;     // [halves, warps, bands, quads]; null if they vary by band only
    const int *first_repairs; // for each thread; null without holes
    const Repair *repairs;
    int steps;
    int warps; // along a line
    Rules rules;
};

// What is known so far of a quad's pixels. The two masks have a bit for each.
struct Evidence {
    float lowest[4];
    float highest[4];
    unsigned is_above_zero;
    unsigned is_missing;
};

DEVICE int band_offset(const Lines &lines, Band band) {
    return (lines.is_picked ? band.used_index : band.stored_index) * lines.band_stride;
}

DEVICE float infinity() { return __uint_as_float(0x7f800000); }

DEVICE void gather_evidence(Evidence &seen, const float (&stored)[SLOTS], const Band (&bands)[4],
                            const Rules &rules) {
    EACH(i, SLOTS) {
        seen.lowest[i / 4] = fminf(seen.lowest[i / 4], stored[i]);
        seen.highest[i / 4] = fmaxf(seen.highest[i / 4], stored[i]);
        if (stored[i] > bands[i % 4].zero) seen.is_above_zero |= 1u << i / 4;
    }
    if (!rules.checks_range) return;
    EACH(i, SLOTS) {
        if (stored[i] == rules.nodata || stored[i] != stored[i]) seen.is_missing |= 1u << i / 4;
    }
}

// Returns a bit for each of the quad's pixels that is fill, missing or saturated.
DEVICE unsigned find_invalid(const Evidence &seen, const Rules &rules) {
    auto either = [](unsigned a, unsigned b) { return a | b; };
    unsigned is_above_zero = across_quad(seen.is_above_zero, either);
    unsigned invalid = across_quad(seen.is_missing, either);
    EACH(p, 4) {
        float lowest = across_quad(seen.lowest[p], [](float a, float b) { return fminf(a, b); });
        float highest = across_quad(seen.highest[p], [](float a, float b) { return fmaxf(a, b); });
        bool is_zero = lowest == 0 && highest == 0;
        bool is_flat = lowest == highest && lowest >= rules.least_flat;
        bool is_negative = !(is_above_zero >> p & 1);
        bool is_fill = is_zero   ? rules.zero_is_fill
                       : is_flat ? rules.flat_is_fill
                                 : is_negative && rules.negative_is_fill;
        bool is_in_range = lowest > rules.floor && highest < rules.ceiling;
        if (is_fill || (rules.checks_range && !is_in_range)) invalid |= 1u << p;
    }
    return invalid;
}

// Gives a hole its value, and its neighbour's stored value for the validity checks.
DEVICE void interpolate_hole(const Repair &hole, const Lines &lines, const Recipe &recipe,
                             const char *line, const int (&pixels)[4], float (&stored)[SLOTS],
                             float (&values)[SLOTS]) {
    int pixel = pixels[0];
    EACH(p, 4) pixel = p == hole.slot / 4 ? pixels[p] : pixel;
    float sides[2];
    load_pair(lines, line + pixel + band_offset(lines, recipe.bands[hole.before]),
              line + pixel + band_offset(lines, recipe.bands[hole.after]), sides);
    float value = hole.weights[0] * sides[0] + hole.weights[1] * sides[1] + hole.weights[2];
    EACH(i, SLOTS) {
        stored[i] = i == hole.slot ? sides[0] : stored[i];
        values[i] = i == hole.slot ? value : values[i];
    }
}

// The first of the four bands that this thread takes in a step.
DEVICE int first_band(int step) { return 16 * step + 4 * quad_lane(); }

// Reads the pixels of the warp of this index in the tables, and returns which are invalid.
template <class Take>
DEVICE unsigned read_once(const Lines &lines, const Recipe &recipe, int warp, Take take) {
    const char *line = lines.data + line_in_batch() * lines.line_stride;
    int pixels[4];
    EACH(p, 4) pixels[p] = recipe.columns[WARP * warp + 4 * quad() + p] * lines.column_stride;
    int repair = recipe.first_repairs ? recipe.first_repairs[WARP * warp + lane()] : 0;
    Evidence seen = {};
    EACH(p, 4) seen.lowest[p] = infinity(), seen.highest[p] = -infinity();

    ROLLED for (int step = 0; step < recipe.steps; step++) {
        Band bands[4];
        int offsets[4];
        EACH(b, 4) bands[b] = recipe.bands[first_band(step) + b];
        EACH(b, 4) offsets[b] = band_offset(lines, bands[b]);
        float stored[SLOTS];
        load_slots(lines, line, pixels, offsets, stored);

        float values[SLOTS];
        if (recipe.scales) {
            EACH(b, 4) {
                int band = 16 * recipe.steps * warp + first_band(step) + b;
                Scales own = recipe.scales[8 * band + quad()];
                EACH(p, 4) values[4 * p + b] = stored[4 * p + b] * own.gains[p] + own.offsets[p];
            }
        } else {
            EACH(i, SLOTS) values[i] = stored[i] * bands[i % 4].gain + bands[i % 4].offset;
        }
        if (recipe.first_repairs) {
            ROLLED for (; recipe.repairs[repair].step == step; repair++) {
                interpolate_hole(recipe.repairs[repair], lines, recipe, line, pixels, stored,
                                 values);
            }
        }
        gather_evidence(seen, stored, bands, recipe.rules);
        __syncwarp(); // the lanes have taken different branches
        take(step, values);
    }
    return find_invalid(seen, recipe.rules);
}

// Calls `take(reading, step, values)` with the warp's pixels; each spectrum is the sum over the
// readings. A quad's four pixels are adjacent. Returns a bit for each of them that is invalid.
template <class Take>
DEVICE unsigned read_spectra(const Lines &lines, const Recipe &recipe, Take take) {
    unsigned invalid = 0;
    ROLLED for (int reading = 0; reading < recipe.readings[warp_in_line()]; reading++) {
        invalid |=
            read_once(lines, recipe, reading * recipe.warps + warp_in_line(),
                      [&](int step, const float (&values)[SLOTS]) { take(reading, step, values); });
    }
    return invalid;
}
