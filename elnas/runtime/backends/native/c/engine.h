/* The engine's two jobs and their arguments. It allocates nothing and keeps no state of its own:
 * every argument is an array that the caller owns. */
#ifndef ELNAS_ENGINE_H
#define ELNAS_ENGINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { MAX_RADIUS = 16 }; /* of any layer, and the blank margin on both sides of a ring's line */

/* A NumPy array of up to three axes. Missing axes come last and have the length 1. */
typedef struct {
    char *data;
    int64_t shape[3];
    int64_t strides[3]; /* in bytes */
    int64_t kind;       /* 'b', 'u', 'i' or 'f' */
    int64_t itemsize;
    int64_t is_swapped; /* stored in the other byte order */
    int64_t is_writable;
} Array;

/* Which stored values are not measurements. Flags are 0 or 1. */
typedef struct {
    float checks_range; /* whether the next three apply */
    float floor;        /* a measurement lies strictly between these two */
    float ceiling;
    float nodata; /* NaN if there is none */
    float zero_is_fill;
    float flat_is_fill;
    float negative_is_fill;
    float least_flat; /* below this, one value throughout is an ordinary spectrum */
} Rules;

/* What a block of a line needs besides its gains. */
typedef struct {
    int32_t first_repair;
    int32_t repairs;
    int32_t partner; /* the block that it is blended with, or 0 if it has no dead column */
} Damage;

/* Holes in one band of a block, and the used bands that they are interpolated from. */
typedef struct {
    int32_t band;
    int32_t before;
    int32_t after;
} Repair;

/* Stored values, and how they become a model's input. After the line's own blocks come the
 * partners, which have the live column after each dead one where the line has that before it. */
typedef struct {
    Array stored;  /* [rows, cols, bands] of any real type, in any memory order */
    Array rows;    /* int32: the lines to read, in order */
    Array rules;   /* float32: one Rules */
    Array columns; /* int32: the pixels to read of each line, a whole number of blocks */
    Array runs;    /* int32 [runs, 2]: the first band and the length of each run of used bands */
    Array levels;  /* float32 [3, used bands]: stored zero, an invalid pixel, and the centre */
    Array gains;   /* float32 [blocks, used bands, 2 * block]: gains, then offsets; or empty */
    Array damage;  /* int32 [blocks, fields of a Damage] */
    Array repairs; /* int32 [repairs, fields of a Repair] */
    Array repair_weights; /* float32 [repairs, 4, block]: 1 at holes, before, after, constant */
    Array shares;         /* float32 [partners, block]: each pixel's weight in the blend */
    Array pixels;         /* float32 [blocks in a span, used bands + 1, block]: the current span */
    Array partner_pixels; /* float32 [used bands + 1, block] */
} Source;

/* Job: fill another runtime's input. The last block ends with the line, and may overlap. */
typedef struct {
    Source source;
    Array spectra; /* float32 [block, used bands]: working memory */
    Array values;  /* float32 [rows, cols, used bands] */
    Array invalid; /* bool [rows, cols] */
} ConvertJob;

/* What a step does. `Operation` in lowering.py has the same order. */
typedef enum {
    STAGE,
    LOAD,
    STORE,
    MARKS,
    PROJECT,
    MIX,
    SIGMOID,
    ABSOLUTE,
    BRIGHTNESS,
    DIVIDE,
    LOGARITHM,
    PRODUCT,
    SQUARED_LENGTH,
    MINIMUM,
    GAUSSIANS,
    VOTES,
    DEPTHWISE,
    SUM_ACROSS,
    SUM_DOWN,
    OUTPUT,
} Operation;

/* The last few lines of a layer, as one step sees them. */
typedef struct {
    int32_t first_row; /* in the array of all rings */
    int32_t channels;
    int32_t depth;     /* lines */
    int32_t is_planar; /* a channel's pixels are adjacent along the whole line, not just a block */
    int32_t age;       /* of the line that the step is centred on; the newest has 0 */
} Ring;

/* One operation on a block of pixels. A stage is a STAGE step and the `size` steps after it, which
 * sweep a line block by block once `source` lines have gone before. schedule.py writes these. */
typedef struct {
    int32_t operation;
    int32_t channels;
    int32_t target; /* these four are offsets into the scratch memory */
    int32_t source;
    int32_t second;
    int32_t third;
    int32_t size;     /* taps on each side of the centre, or a number of terms */
    int32_t dilation; /* pixels from one tap to the next */
    int32_t has_relu;
    int32_t weights; /* offsets into the schedule's arrays of those names */
    int32_t indices;
    Ring ring;
    Ring guide;
} Step;

/* What a schedule needs of the other arguments. */
typedef struct {
    int32_t block; /* pixels */
    int32_t radius;
    int32_t bands;
    int32_t classes;
    int32_t scratch_size;
    int32_t ring_rows;
    int32_t early_groups; /* groups of mixed outputs in the first stage, which pace prefetching */
} Sizes;

/* Job: pass lines through a model. Each line after the first 2 * radius gives one of output. */
typedef struct {
    Source source;
    Array sizes;         /* int32: one Sizes */
    Array steps;         /* int32 [steps, fields of a Step] */
    Array indices;       /* int32 */
    Array weights;       /* float32 */
    Array scratch;       /* float32 */
    Array rings;         /* float32 [rows, columns + 2 * MAX_RADIUS or more] */
    Array lines_done;    /* int64 [1]: lines that the rings have seen; updated by the job */
    Array classes;       /* int32 [lines out, cols] */
    Array confidence;    /* float32, the same shape */
    Array novelty;       /* float32, the same shape */
    Array invalid;       /* bool, the same shape */
    Array probabilities; /* float32 [lines out, cols, classes], or empty */
    Array seconds;       /* float64 [steps], to which each step's time is added; or empty */
} ClassifyJob;

/* The engine, compiled for one instruction set. */
typedef struct {
    const char *name;
    int block; /* pixels that go through the layers together */
    void (*convert)(const ConvertJob *);
    void (*classify)(const ClassifyJob *);
} Kernels;

enum { MAX_KERNELS = 3, MAX_ARRAYS = sizeof(ClassifyJob) / sizeof(Array) };

/* Lists the kernels that this processor can run, the fastest first, and returns their number. */
int elnas_list_kernels(const Kernels *found[MAX_KERNELS]);

/* Checks the arrays and runs the job "convert" or "classify". Returns NULL, or what is wrong. */
const char *elnas_run(const char *kernels, const char *job, const Array *arrays, int count);

#endif
