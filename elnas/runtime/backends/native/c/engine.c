/* Picks an instruction set, and checks that a job's arrays fit each other before it runs.
 *
 * What is inside a schedule is trusted: schedule.py makes it from layers that have been checked. */
#include "engine.h"

#ifdef __x86_64__
#include <xmmintrin.h>
extern const Kernels elnas_avx512, elnas_avx2;
#endif
extern const Kernels elnas_portable;

enum { ANY = -1, MAX_BANDS = 4096, MAX_COLUMNS = 1 << 24, MAX_SPAN_BLOCKS = 64 };

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) return "expected " #condition;                                           \
    } while (0)

int elnas_list_kernels(const Kernels *found[MAX_KERNELS]) {
    int count = 0;
#ifdef __x86_64__
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
        found[count++] = &elnas_avx512;
    }
    if (has_avx2) found[count++] = &elnas_avx2;
#endif
    found[count++] = &elnas_portable;
    return count;
}

/* Whether an array has this type and shape, and is aligned and contiguous. */
static bool is_plain(const Array *array, char kind, int itemsize, int64_t rows, int64_t cols,
                     int64_t depth) {
    const int64_t shape[3] = {rows, cols, depth};
    bool is_empty = array->shape[0] == 0;
    int64_t stride = itemsize;
    for (int axis = 2; axis >= 0; axis--) {
        if (shape[axis] != ANY && array->shape[axis] != shape[axis]) return false;
        if (!is_empty && array->shape[axis] > 1 && array->strides[axis] != stride) return false;
        stride *= array->shape[axis];
    }
    return array->kind == kind && array->itemsize == itemsize && !array->is_swapped &&
           (uintptr_t)array->data % (uintptr_t)itemsize == 0;
}

static bool is_output(const Array *array, char kind, int itemsize, int64_t rows, int64_t cols,
                      int64_t depth) {
    return array->is_writable && is_plain(array, kind, itemsize, rows, cols, depth);
}

static bool is_real(const Array *array) {
    int64_t size = array->itemsize;
    bool is_wide = size == 2 || size == 4 || size == 8;
    if (array->kind == 'u' || array->kind == 'i') return size == 1 || is_wide;
    return (array->kind == 'f' && is_wide) || (array->kind == 'b' && size == 1);
}

static bool are_indices(const Array *array, int64_t limit) {
    if (!is_plain(array, 'i', 4, ANY, 1, 1)) return false;
    const int32_t *indices = (const int32_t *)array->data;
    bool are_inside = true;
    for (int64_t i = 0; i < array->shape[0]; i++)
        are_inside &= (indices[i] >= 0) & (indices[i] < limit);
    return are_inside;
}

/* Whether the runs lie within the stored bands, and hold `used` of them in all. */
static bool are_runs(const Array *array, int64_t stored, int64_t used) {
    if (!is_plain(array, 'i', 4, ANY, 2, 1)) return false;
    const int32_t *run = (const int32_t *)array->data;
    for (int64_t i = 0; i < array->shape[0]; i++, run += 2) {
        if (run[0] < 0 || run[1] < 1 || (int64_t)run[0] + run[1] > stored) return false;
        used -= run[1];
    }
    return used == 0;
}

/* All blocks may share one block's gains, by a stride of 0. */
static bool are_gains(Array gains, int64_t blocks, int64_t bands, int block) {
    if (gains.shape[0] == 0) return true;
    if (gains.shape[0] != blocks) return false;
    if (gains.strides[0] == 0) gains.shape[0] = 1;
    return is_plain(&gains, 'f', 4, ANY, bands, 2 * block);
}

/* Whether each block's repairs and partner exist, and each repair's bands. */
static bool is_repairable(const Source *source, int64_t blocks, int64_t bands) {
    const Damage *damage = (const Damage *)source->damage.data;
    int64_t own_blocks = blocks - source->shares.shape[0];
    for (int64_t i = 0; i < blocks; i++, damage++) {
        int64_t last = (int64_t)damage->first_repair + damage->repairs;
        if (damage->first_repair < 0 || last > source->repairs.shape[0]) return false;
        if (damage->partner && (damage->partner < own_blocks || damage->partner >= blocks))
            return false;
    }
    const int32_t *band = (const int32_t *)source->repairs.data;
    for (int64_t i = 0; i < 3 * source->repairs.shape[0]; i++) {
        if (band[i] < 0 || band[i] >= bands) return false;
    }
    return own_blocks > 0;
}

/* The pixels of a line, without those of the partners. */
static int64_t line_width(const Source *source, int block) {
    return source->columns.shape[0] - source->shares.shape[0] * block;
}

static const char *check_source(const Source *source, int block) {
    int64_t bands = source->levels.shape[1];
    int64_t columns = source->columns.shape[0];
    REQUIRE(is_real(&source->stored) && source->stored.shape[2] <= MAX_BANDS);
    REQUIRE(is_plain(&source->levels, 'f', 4, 3, ANY, 1) && bands >= 1 && bands <= MAX_BANDS);
    REQUIRE(are_indices(&source->rows, source->stored.shape[0]));
    REQUIRE(are_indices(&source->columns, source->stored.shape[1]));
    REQUIRE(columns > 0 && columns <= MAX_COLUMNS && columns % block == 0);
    REQUIRE(are_runs(&source->runs, source->stored.shape[2], bands));
    REQUIRE(are_gains(source->gains, columns / block, bands, block));
    REQUIRE(is_plain(&source->rules, 'f', 4, sizeof(Rules) / 4, 1, 1));
    REQUIRE(is_plain(&source->damage, 'i', 4, columns / block, sizeof(Damage) / 4, 1));
    REQUIRE(is_plain(&source->repairs, 'i', 4, ANY, sizeof(Repair) / 4, 1));
    REQUIRE(is_plain(&source->repair_weights, 'f', 4, source->repairs.shape[0], 4, block));
    REQUIRE(is_plain(&source->shares, 'f', 4, ANY, block, 1));
    REQUIRE(is_repairable(source, columns / block, bands));
    REQUIRE(is_output(&source->partner_pixels, 'f', 4, bands + 1, block, 1));
    REQUIRE(is_output(&source->pixels, 'f', 4, ANY, bands + 1, block));
    REQUIRE(source->pixels.shape[0] >= 1 && source->pixels.shape[0] <= MAX_SPAN_BLOCKS);
    return NULL;
}

static const char *check_conversion(const ConvertJob *job, int block) {
    const Source *source = &job->source;
    int64_t rows = source->rows.shape[0];
    int64_t cols = job->values.shape[1];
    REQUIRE((cols + block - 1) / block * block == line_width(source, block));
    REQUIRE(is_output(&job->spectra, 'f', 4, block, source->levels.shape[1], 1));
    REQUIRE(is_output(&job->values, 'f', 4, rows, cols, source->levels.shape[1]));
    REQUIRE(is_output(&job->invalid, 'b', 1, rows, cols, 1));
    return check_source(source, block);
}

static const char *check_outputs(const ClassifyJob *job, const Sizes *sizes) {
    int64_t done = *(const int64_t *)job->lines_done.data;
    REQUIRE(done >= 0);
    int64_t warm_up = done < 2 * sizes->radius ? 2 * sizes->radius - done : 0;
    int64_t rows = job->source.rows.shape[0] > warm_up ? job->source.rows.shape[0] - warm_up : 0;
    int64_t cols = job->classes.shape[1];
    REQUIRE(cols + 2 * sizes->radius <= line_width(&job->source, sizes->block));
    REQUIRE(is_output(&job->classes, 'i', 4, rows, cols, 1));
    REQUIRE(is_output(&job->confidence, 'f', 4, rows, cols, 1));
    REQUIRE(is_output(&job->novelty, 'f', 4, rows, cols, 1));
    REQUIRE(is_output(&job->invalid, 'b', 1, rows, cols, 1));
    REQUIRE(job->probabilities.shape[0] == 0 ||
            is_output(&job->probabilities, 'f', 4, rows, cols, sizes->classes));
    REQUIRE(job->seconds.shape[0] == 0 ||
            is_output(&job->seconds, 'f', 8, job->steps.shape[0], 1, 1));
    return NULL;
}

static const char *check_classification(const ClassifyJob *job, int block) {
    REQUIRE(is_plain(&job->sizes, 'i', 4, sizeof(Sizes) / 4, 1, 1));
    const Sizes *sizes = (const Sizes *)job->sizes.data;
    REQUIRE(sizes->block == block && sizes->bands == job->source.levels.shape[1]);
    REQUIRE(sizes->radius >= 0 && sizes->radius <= MAX_RADIUS && sizes->early_groups > 0);
    REQUIRE(is_plain(&job->steps, 'i', 4, ANY, sizeof(Step) / 4, 1) && job->steps.shape[0] > 0);
    REQUIRE(is_plain(&job->indices, 'i', 4, ANY, 1, 1));
    REQUIRE(is_plain(&job->weights, 'f', 4, ANY, 1, 1));
    REQUIRE(is_output(&job->scratch, 'f', 4, sizes->scratch_size, 1, 1));
    REQUIRE(is_output(&job->rings, 'f', 4, sizes->ring_rows, ANY, 1));
    REQUIRE(job->rings.shape[1] >= line_width(&job->source, block) + 2 * MAX_RADIUS);
    REQUIRE(is_output(&job->lines_done, 'i', 8, 1, 1, 1));
    const char *error = check_outputs(job, sizes);
    return error ? error : check_source(&job->source, block);
}

/* Faint votes times faint weights would be subnormal numbers, which are slow on many x86 CPUs. */
static void classify_without_subnormals(const Kernels *kernels, const ClassifyJob *job) {
#ifdef __x86_64__
    unsigned usual = _mm_getcsr();
    _mm_setcsr(usual | _MM_FLUSH_ZERO_ON);
    kernels->classify(job);
    _mm_setcsr(usual);
#else
    kernels->classify(job);
#endif
}

static const Kernels *find_kernels(const char *name) {
    const Kernels *found[MAX_KERNELS];
    for (int i = elnas_list_kernels(found) - 1; i >= 0; i--) {
        if (strcmp(found[i]->name, name) == 0) return found[i];
    }
    return NULL;
}

const char *elnas_run(const char *name, const char *job, const Array *arrays, int count) {
    const Kernels *kernels = find_kernels(name);
    size_t size = (size_t)count * sizeof(Array);
    if (!kernels) return "this CPU lacks that instruction set";
    if (strcmp(job, "convert") == 0 && size == sizeof(ConvertJob)) {
        ConvertJob conversion;
        memcpy(&conversion, arrays, size);
        const char *error = check_conversion(&conversion, kernels->block);
        if (!error) kernels->convert(&conversion);
        return error;
    }
    if (strcmp(job, "classify") == 0 && size == sizeof(ClassifyJob)) {
        ClassifyJob classification;
        memcpy(&classification, arrays, size);
        const char *error = check_classification(&classification, kernels->block);
        if (!error) classify_without_subnormals(kernels, &classification);
        return error;
    }
    return "no job has that name and that many arrays";
}
