/* Runs a schedule: line by line, stage by stage, block by block, step by step. */
#include <time.h>

typedef struct {
    const ClassifyJob *job;
    Place place;
    int64_t output_row;
    const float *pixels; /* the current block of the model's input, in the first stage */
    Lookahead ahead;
} Progress;

static void run_step(const Step *step, Progress *progress) {
    const ClassifyJob *job = progress->job;
    const Place *place = &progress->place;
    const int32_t *indices = (const int32_t *)job->indices.data + step->indices;
    const float *weights = (const float *)job->weights.data + step->weights;
    float *scratch = (float *)job->scratch.data;
    const float *from = scratch + step->source;
    const float *second = scratch + step->second;
    float *to = scratch + step->target;
    int channels = step->channels;
    switch ((Operation)step->operation) {
    case STAGE: break;
    case LOAD: load_from_ring(&step->ring, place, to); break;
    case STORE: store_in_ring(&step->ring, place, from); break;
    case MARKS: copy_block(progress->pixels + used_bands(&job->source) * BLOCK, 0, 1, to, 0); break;
    case PROJECT: mix(step, indices, weights, progress->pixels, scratch, &progress->ahead); break;
    case MIX: mix(step, indices, weights, scratch, scratch, &progress->ahead); break;
    case SIGMOID: sigmoid(from, channels, to); break;
    case ABSOLUTE: absolute(from, channels, to); break;
    case BRIGHTNESS: brightness(from, channels, weights[0], to); break;
    case DIVIDE: divide(from, second, channels, to); break;
    case LOGARITHM: clipped_logarithm(from, channels, weights[0], weights[1], to); break;
    case PRODUCT: product(from, second, channels, to); break;
    case SQUARED_LENGTH: squared_length(from, channels, to); break;
    case MINIMUM: minimum(from, channels, to); break;
    case GAUSSIANS: gaussians(from, channels, weights, step->size, to); break;
    case VOTES: votes(from, channels, to); break;
    case DEPTHWISE: depthwise(step, place, weights, to); break;
    case SUM_ACROSS:
    case SUM_DOWN: edge_sum(step, place, weights[0], weights[1], to); break;
    case OUTPUT: output(job, step, weights[0], progress->output_row, place->column); break;
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Runs a stage's steps on one block, and times them if the job asks for that. */
static void run_block(const Step *stage, int block, Progress *progress) {
    const ClassifyJob *job = progress->job;
    bool is_timed = job->seconds.shape[0] > 0;
    progress->place.column = (ptrdiff_t)block * BLOCK;
    for (const Step *step = stage + 1; step <= stage + stage->size; step++) {
        double start = is_timed ? now() : 0;
        run_step(step, progress);
        if (is_timed)
            ((double *)job->seconds.data)[step - (const Step *)job->steps.data] += now() - start;
    }
}

/* The first stage reads the stored line, and passes each block on while it is still in cache. */
static void run_first_stage(const Step *stage, int64_t line, Progress *progress) {
    const Source *source = &progress->job->source;
    int groups = ((const Sizes *)progress->job->sizes.data)->early_groups;
    for (int first = 0; first < blocks_in_line(source); first += span_blocks(source)) {
        int blocks = blocks_in_span(source, first);
        read_span(source, line, first);
        progress->ahead = next_span(source, line, first, blocks * groups);
        for (int i = 0; i < blocks; i++) {
            to_model_units(source, line, first + i, block_of_span(source, i), true);
            progress->pixels = block_of_span(source, i);
            run_block(stage, first + i, progress);
        }
    }
}

static void classify(const ClassifyJob *job) {
    const Step *steps = (const Step *)job->steps.data;
    const Step *end = steps + job->steps.shape[0];
    int64_t *lines_done = (int64_t *)job->lines_done.data;
    int radius = ((const Sizes *)job->sizes.data)->radius;
    Progress progress = {
        .job = job,
        .place = {.rings = (float *)job->rings.data, .pitch = job->rings.shape[1]},
    };
    for (int64_t line = 0; line < job->source.rows.shape[0]; line++) {
        progress.place.line = (*lines_done)++;
        run_first_stage(steps, line, &progress);
        for (const Step *stage = steps + 1 + steps->size; stage < end; stage += 1 + stage->size) {
            if (progress.place.line < stage->source) break;
            for (int block = 0; block < blocks_in_line(&job->source); block++) {
                run_block(stage, block, &progress);
            }
        }
        if (progress.place.line >= 2 * radius) progress.output_row++;
    }
}
