/* The native kernels, as one translation unit.
 *
 * Each kernel has the name and arguments of its NumPy twin in ../../reference, and computes in float32, but
 * for the two sides of a product (words.h).
 * Its file holds the loop, then the entry point that checks every argument. The order of every sum is
 * fixed, so no result depends on the thread count, or on which other rows are in the batch. */
#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vectors.h"
#include "words.h"
#include "threads.h"
#include "context.h"
#include "values.h"
#include "arguments.h"
#include "entries.h"

#include "tiles.c"
#include "amx.c"
#include "packing.c"
#include "matmul.c"
#include "lattice.h"
#include "walk.h"

#include "activate.c"
#include "attend.c"
#include "crf.c"
#include "ctc.c"
#include "dilated.c"
#include "dropout.c"
#include "elementwise.c"
#include "gru.c"
#include "lstm.c"
#include "lstm_predict.c"
#include "normalize.c"
#include "pooling.c"
#include "rows.c"
#include "softmax.c"
#include "tokens.c"
#include "update.c"
#include "wide_softmax.c"

#include "stages.c"
#include "program.c"
