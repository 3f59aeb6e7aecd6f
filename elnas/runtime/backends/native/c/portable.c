/* The engine for what every CPU of its kind has: NEON on aarch64, with 32 registers of 4 floats,
 * and plain vectors elsewhere. Tests set LANES and VECTORS to run another set's shape anywhere. */
#ifdef __aarch64__
#define NAME "NEON"
#define USUAL_VECTORS 3 /* a mix's weights need registers too, so 4 would spill its sums */
#else
#define NAME "portable"
#define USUAL_VECTORS 2
#endif

#ifndef LANES
#define LANES 4
#define VECTORS USUAL_VECTORS
#endif
#include "kernels.h"

const Kernels elnas_portable = {NAME, BLOCK, convert, classify};
