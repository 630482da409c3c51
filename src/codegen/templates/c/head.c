@@ head
// Call `fit` with the columns by name. A vector `x` is the columns `x1`, `x2`, ...
// Compile as C99 or later, without -ffast-math, and link with -lm.

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The interface, to copy into a header.

// NaN is a missing value.
typedef struct { const char *name; const double *values; } Column;
typedef struct { size_t count; const Column *at; size_t rows; } Columns;
// Values of parameters by name, such as {"b[2]", 0.5}.
typedef struct { const char *name; double value; } Value;
typedef struct { size_t count; const Value *at; } Values;
// The standard error comes from the sandwich, with no small-sample factor.
typedef struct { const char *name, *role; double estimate, std_error; } Estimate;
enum { SOLVED = 0, WRONG_INPUT = 2, REFUSED = 3 };
typedef struct {
    char message[256];  // Why there is no result.
    size_t n, dropped;  // The rows used, and those that miss a value.
    size_t count;       // Of `parameters`: targets, estimated nuisances and reports.
    Estimate *parameters;
    double *covariance;  // By rows.
    size_t equations;    // From `evaluate`: so many means, and their derivative by rows.
    double *mean, *derivative;
    void *memory;
} Fit;

// Estimates the parameters. `start` says where to start, and `given` which nuisances to plug in.
int fit(Columns columns, Values start, Values given, Fit *result);
// The mean of the equations at a value of every parameter, and its derivative in each.
int evaluate(Columns columns, Values at, Fit *result);
// Call it after either, whatever the status.
void free_fit(Fit *result);

#define BLOCK 256
#define PI 3.141592653589793
#define NONE ((size_t)-1)
#define LIST(type) struct { size_t count; const type *at; }
#define FOR(i, count) for (size_t i = 0; i < (count); i++)

typedef double Lane[BLOCK];
typedef void Rows(const double *fixed, Lane *restrict columns, Lane *restrict out, size_t rows);

// A length, or the least length if it is `like` that of an observed vector.
typedef struct { size_t length, like; } Size;
// One entry of a group or, with a design, one for each entry of that observed vector.
typedef struct { size_t group, entry, design; } Place;
typedef struct { size_t term, index; } Slope;

// Equations in blocks. The parameters reach a row through its `indices`. From those and the
// `columns`, `rows` gives a value, the weight of each term, and each slope of a weight.
typedef struct {
    bool minimises;
    void (*constants)(const double *fixed, double *out);
    size_t constant_count;
    Rows *rows;
    LIST(Place) columns, indices, terms;
    LIST(Size) blocks;
    LIST(Slope) slopes;
} System;

// `filler` stands in the rows where the variable does not exist.
typedef struct { const char *name; bool vector; Size size; double filler; } Observed;
typedef struct { const char *name; bool vector; Size size; } Report;
typedef struct {
    const char *name;
    bool vector, target, asked;  // Asked for by the chosen equation or a report.
    Size size;
    double low, high;
    LIST(double) start;  // The last one serves the remaining entries.
} Parameter;

typedef struct {
    LIST(Observed) observed;
    LIST(Parameter) parameters;
    LIST(Report) reported;
    bool convex;
    const System *equation, *expected, *screen, *start, *reports;
} Model;

