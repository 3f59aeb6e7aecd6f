/* The engine's one source. Each instruction set's file sets its vector width and includes it. */
// clang-format off: each file builds on those before it
#include "simd.h"
#include "maths.h"
#include "stored_types.h"
#include "read.h"
#include "lookahead.h"
#include "values.h"
#include "convert.h"
#include "mix.h"
#include "pointwise.h"
#include "neighbours.h"
#include "output.h"
#include "classify.h"
// clang-format on
