/* The 1 x 1 convolution, in which most of the time is spent.
 *
 * Outputs are computed in groups of up to six, whose sums stay in registers. Each group lists only
 * the inputs that it has a weight for, so several sources, bands of a matrix and blocks of zeros
 * need no code of their own.
 *
 * A step's indices are the offsets of `size` sources that are added as they are, and then for each
 * group its number of outputs, its number of inputs and their offsets. A group's weights are its
 * biases, and then a row for each input. */

enum { GROUP = 6 };

typedef struct {
    int32_t outputs;
    int32_t inputs;
    int32_t offsets[];
} Group;

/* Callers pass `outputs` as a constant. `first` is the offset of the group's first channel. */
INLINE void mix_group(int outputs, const Step *step, const int32_t *addends, const Group *group,
                      const float *weights, const float *from, int first, float *scratch) {
    Vector sums[GROUP][VECTORS];
    UNROLLED for (int o = 0; o < outputs; o++) EACH_VECTOR(j) sums[o][j] = splat(weights[o]);
    for (int term = 0; term < step->size; term++) {
        const float *addend = from + addends[term] + first;
        UNROLLED for (int o = 0; o < outputs; o++) {
            EACH_VECTOR(j) sums[o][j] += load(addend + o * BLOCK + j * LANES);
        }
    }
    _Pragma("GCC unroll 2") for (int input = 0; input < group->inputs; input++) {
        Vector values[VECTORS];
        EACH_VECTOR(j) values[j] = load(from + group->offsets[input] + j * LANES);
        weights += outputs;
        UNROLLED for (int o = 0; o < outputs; o++) EACH_VECTOR(j) sums[o][j] +=
            weights[o] * values[j];
    }
    float *to = scratch + step->target + first;
    Vector floor = splat(step->has_relu ? 0 : -__builtin_inff());
    UNROLLED for (int o = 0; o < outputs; o++) {
        EACH_VECTOR(j) store(to + o * BLOCK + j * LANES, larger(floor, sums[o][j]));
    }
}

__attribute__((noinline)) static void mix(const Step *step, const int32_t *indices,
                                          const float *weights, const float *from, float *scratch,
                                          Lookahead *ahead) {
    const Group *group = (const Group *)(indices + step->size);
    for (int first = 0; first < step->channels * BLOCK;) {
        look_ahead(ahead);
        switch (group->outputs) {
        case 1: mix_group(1, step, indices, group, weights, from, first, scratch); break;
        case 2: mix_group(2, step, indices, group, weights, from, first, scratch); break;
        case 3: mix_group(3, step, indices, group, weights, from, first, scratch); break;
        case 4: mix_group(4, step, indices, group, weights, from, first, scratch); break;
        case 5: mix_group(5, step, indices, group, weights, from, first, scratch); break;
        default: mix_group(GROUP, step, indices, group, weights, from, first, scratch); break;
        }
        first += group->outputs * BLOCK;
        weights += group->outputs * (group->inputs + 1);
        group = (const Group *)(group->offsets + group->inputs);
    }
}
