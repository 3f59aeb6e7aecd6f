/* From a block of scores to classes, confidence and probabilities, in the caller's arrays. */

/* Finds each pixel's first best class and its probability. `powers` gets the probabilities of
 * all classes, divided by that one. */
static void decide(const float *scores, int classes, float inverse_temperature, float *powers,
                   int32_t *chosen, float *confidence) {
    Vector best[VECTORS];
    Ints index[VECTORS] = {0};
    Vector sums[VECTORS] = {0};
    EACH_VECTOR(j) best[j] = load(scores + j * LANES);
    for (int class = 1; class < classes; class ++) {
        EACH_VECTOR(j) {
            Vector score = load(scores + class * BLOCK + j * LANES);
            Ints is_better = score > best[j];
            index[j] = (is_better & class) | (~is_better & index[j]);
            best[j] = larger(best[j], score);
        }
    }
    EACH_CHANNEL(i, classes) {
        EACH_VECTOR(j) {
            Vector power =
                exponential((load(scores + i + j * LANES) - best[j]) * inverse_temperature);
            store(powers + i + j * LANES, power);
            sums[j] += power;
        }
    }
    memcpy(chosen, index, sizeof index);
    EACH_VECTOR(j) store(confidence + j * LANES, 1 / sums[j]);
}

/* Copies a whole block with a few instructions, and a part of one with a library call. */
INLINE void copy_pixels(void *to, const void *from, size_t count) {
    if (count == BLOCK) {
        memcpy(to, from, BLOCK * sizeof(float));
    } else {
        memcpy(to, from, count * sizeof(float));
    }
}

/* Writes the block's pixels that are not part of the halo into the output line `row`. The step's
 * three sources are the scores, the novelty and the marks of invalid pixels. */
static void output(const ClassifyJob *job, const Step *step, float inverse_temperature, int64_t row,
                   ptrdiff_t column) {
    float *scratch = (float *)job->scratch.data;
    int64_t width = job->classes.shape[1];
    ptrdiff_t start = column - ((const Sizes *)job->sizes.data)->radius;
    ptrdiff_t first = start < 0 ? -start : 0;
    ptrdiff_t stop = width - start < BLOCK ? width - start : BLOCK;
    if (stop <= first) return;

    int32_t chosen[BLOCK];
    float confidence[BLOCK];
    float *powers = scratch + step->target;
    decide(scratch + step->source, step->channels, inverse_temperature, powers, chosen, confidence);

    int64_t place = row * width + start + first;
    size_t count = (size_t)(stop - first);
    copy_pixels((int32_t *)job->classes.data + place, chosen + first, count);
    copy_pixels((float *)job->confidence.data + place, confidence + first, count);
    copy_pixels((float *)job->novelty.data + place, scratch + step->second + first, count);
    const float *marks = scratch + step->third + first;
    char *invalid = job->invalid.data + place;
    for (size_t i = 0; i < count; i++) invalid[i] = marks[i] != 0;

    if (job->probabilities.shape[0] == 0) return;
    float *to = (float *)job->probabilities.data + place * step->channels;
    for (ptrdiff_t pixel = first; pixel < stop; pixel++) {
        EACH_CHANNEL(i, step->channels) *to++ = powers[i + pixel] * confidence[pixel];
    }
}
