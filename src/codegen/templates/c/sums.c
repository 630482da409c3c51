@@ solver
// Everything from here on is the same for every model.

// What one call has allocated, newest first, and where it goes if it fails.
typedef union Piece { union Piece *older; long double aligned; } Piece;
typedef struct { Piece *newest; jmp_buf escape; Fit *result; } Call;

static void explain(Call *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->result->message, sizeof call->result->message, format, arguments);
    va_end(arguments);
}

#define FAIL(call, status, ...) (explain(call, __VA_ARGS__), longjmp((call)->escape, status))
#define NEW(call, type, count) ((type *)allocate(call, (count) * sizeof(type)))

// Filled with zeros.
static void *allocate(Call *call, size_t bytes) {
    Piece *piece = calloc(1, sizeof(Piece) + bytes);
    if (!piece) FAIL(call, WRONG_INPUT, "there is not enough memory");
    piece->older = call->newest;
    call->newest = piece;
    return piece + 1;
}

// Frees what is newer than `mark`.
static void release(Call *call, const Piece *mark) {
    while (call->newest != mark) {
        Piece *older = call->newest->older;
        free(call->newest);
        call->newest = older;
    }
}

// A vector is a matrix of one column. A matrix that does not exist has no `at`.
typedef struct { size_t rows, columns; double *at; Call *call; } Matrix;
typedef struct { size_t count; size_t *at; } Positions;
#define AT(a, i, j) (a).at[(i) * (a).columns + (j)]

static Matrix zeros(Call *call, size_t rows, size_t columns) {
    return (Matrix){rows, columns, NEW(call, double, rows * columns), call};
}

static void assign(Matrix to, Matrix from) { memcpy(to.at, from.at, from.rows * from.columns * sizeof(double)); }

static Matrix copy(Matrix a) {
    Matrix b = zeros(a.call, a.rows, a.columns);
    assign(b, a);
    return b;
}

static Positions range(Call *call, size_t from, size_t to) {
    Positions positions = {to - from, NEW(call, size_t, to - from)};
    FOR(k, positions.count) positions.at[k] = from + k;
    return positions;
}

static Matrix part(Matrix a, Positions rows, Positions columns) {
    Matrix b = zeros(a.call, rows.count, columns.count);
    FOR(i, b.rows) FOR(j, b.columns) AT(b, i, j) = AT(a, rows.at[i], columns.at[j]);
    return b;
}

static Matrix pick_rows(Matrix a, Positions rows) { return part(a, rows, range(a.call, 0, a.columns)); }

static Matrix transpose(Matrix a) {
    Matrix b = zeros(a.call, a.columns, a.rows);
    FOR(i, a.rows) FOR(j, a.columns) AT(b, j, i) = AT(a, i, j);
    return b;
}

static Matrix multiply(Matrix a, Matrix b) {
    Matrix c = zeros(a.call, a.rows, b.columns);
    FOR(i, a.rows) FOR(k, a.columns) FOR(j, b.columns) AT(c, i, j) += AT(a, i, k) * AT(b, k, j);
    return c;
}

// `a b a'`.
static Matrix sandwich(Matrix a, Matrix b) { return multiply(multiply(a, b), transpose(a)); }

static bool is_below(Matrix a, double limit) {
    FOR(k, a.rows * a.columns) if (!(fabs(a.at[k]) < limit)) return false;
    return true;
}

// None if the matrix is singular in any units or, with `definite`, not positive definite.
static Matrix invert(Matrix matrix, bool definite) {
    size_t size = matrix.rows;
    Matrix a = copy(matrix), b = zeros(a.call, size, size), units = zeros(a.call, 4, size), none = {0};
    double *left = units.at, *right = left + size, *down = right + size, *across = down + size;
    FOR(i, size) AT(b, i, i) = left[i] = right[i] = 1.0;
    FOR(sweep, 10) {
        FOR(i, size) {
            down[i] = across[i] = 0.0;
            FOR(j, size) down[i] = fmax(down[i], fabs(AT(a, i, j)));
            FOR(j, size) across[i] = fmax(across[i], fabs(AT(a, j, i)));
            left[i] *= down[i] = 1.0 / sqrt(down[i]);
            right[i] *= across[i] = 1.0 / sqrt(across[i]);
        }
        FOR(i, size) FOR(j, size) AT(a, i, j) *= down[i] * across[j];
    }
    FOR(k, size) {
        size_t best = k;
        for (size_t i = k; i < size && !definite; i++) best = fabs(AT(a, i, k)) > fabs(AT(a, best, k)) ? i : best;
        double pivot = AT(a, best, k);
        if (definite && pivot <= 0.0) return none;
        FOR(j, size) {
            double of_a = AT(a, best, j), of_b = AT(b, best, j);
            AT(a, best, j) = AT(a, k, j), AT(b, best, j) = AT(b, k, j);
            AT(a, k, j) = of_a / pivot, AT(b, k, j) = of_b / pivot;
        }
        FOR(i, size) {
            double factor = AT(a, i, k);
            if (i != k) FOR(j, size) AT(a, i, j) -= factor * AT(a, k, j), AT(b, i, j) -= factor * AT(b, k, j);
        }
    }
    if (!is_below(b, 1e12)) return none;
    FOR(i, size) FOR(j, size) AT(b, i, j) *= right[i] * left[j];
    return b;
}

// The columns of each observed variable.
typedef struct { size_t count; const double **at; } Group;
typedef struct { Call *call; Group *groups; size_t rows; } Data;
// Sums over the rows. The derivative is of each equation in each parameter, and the meat is the
// outer product of the equations.
typedef struct { double value; Matrix equations, derivative, meat; } Sums;
// The rows or the columns of a matrix that a term or an index stands for.
typedef struct { size_t offset; const Group *design; } Side;

static size_t length_of(const Data *data, Size size) {
    return size.like == NONE ? size.length : data->groups[size.like].count;
}

static Data select_rows(const Data *data, Positions rows) {
    Data kept = {data->call, NEW(data->call, Group, MODEL.observed.count), rows.count};
    FOR(g, MODEL.observed.count) {
        Group group = data->groups[g];
        kept.groups[g] = (Group){group.count, NEW(data->call, const double *, group.count)};
        FOR(j, group.count) {
            double *column = NEW(data->call, double, rows.count);
            FOR(k, rows.count) column[k] = group.at[j][rows.at[k]];
            kept.groups[g].at[j] = column;
        }
    }
    return kept;
}

// With no `blocks`, the places are among the parameters.
static Side *sides(const Data *data, const Place *places, size_t count, const Size *blocks) {
    Side *all = NEW(data->call, Side, count);
    FOR(k, count) {
        all[k] = (Side){places[k].entry, places[k].design == NONE ? NULL : &data->groups[places[k].design]};
        FOR(g, places[k].group) all[k].offset += length_of(data, blocks ? blocks[g] : MODEL.parameters.at[g].size);
    }
    return all;
}

// The outputs of a system, one block of rows at a time.
typedef struct {
    const Data *data;
    const System *system;
    const double *theta;
    const Side *indices;
    double *fixed;
    Lane *columns, *out;
    size_t from, rows;
} Pass;

static Pass start_pass(const Data *data, const System *system, const double *theta) {
    Call *call = data->call;
    const Side *indices = sides(data, system->indices.at, system->indices.count, NULL);
    double *entries = NEW(call, double, system->indices.count), *next = entries;
    double *fixed = NEW(call, double, system->constant_count);
    FOR(k, system->indices.count) if (!indices[k].design) *next++ = theta[indices[k].offset];
    if (system->constants) system->constants(entries, fixed);
    Lane *columns = NEW(call, Lane, system->columns.count + system->indices.count);
    Lane *out = NEW(call, Lane, 1 + system->terms.count + system->slopes.count);
    return (Pass){data, system, theta, indices, fixed, columns, out, 0, 0};
}

static bool next_block(Pass *pass) {
    const System *system = pass->system;
    size_t from = pass->from += pass->rows, left = pass->data->rows - from;
    size_t rows = pass->rows = left < BLOCK ? left : BLOCK;
    Lane *lane = pass->columns;
    if (rows == 0) return false;
    FOR(k, system->columns.count) {
        Place place = system->columns.at[k];
        memcpy(lane++, pass->data->groups[place.group].at[place.entry] + from, rows * sizeof(double));
    }
    FOR(k, system->indices.count) {
        Side index = pass->indices[k];
        if (!index.design) continue;
        double *restrict sum = memset(lane++, 0, sizeof(Lane));
        FOR(j, index.design->count) {
            const double b = pass->theta[index.offset + j], *x = index.design->at[j] + from;
            FOR(row, rows) sum[row] += b * x[row];
        }
    }
    system->rows(pass->fixed, pass->columns, pass->out, rows);
    return true;
}

// Separate partial sums let the compiler use vector instructions.
static double dot(const double *a, const double *b, size_t count) {
    double s[8] = {0.0}, rest = 0.0;
    for (; count >= 8; count -= 8, a += 8, b += 8) {
        s[0] += a[0] * b[0], s[1] += a[1] * b[1], s[2] += a[2] * b[2], s[3] += a[3] * b[3];
        s[4] += a[4] * b[4], s[5] += a[5] * b[5], s[6] += a[6] * b[6], s[7] += a[7] * b[7];
    }
    FOR(k, count) rest += a[k] * b[k];
    FOR(k, 8) rest += s[k];
    return rest;
}

// Adds `X' diag(weight) Z` and, with `both_ways`, its transpose, unless the sides are the same.
static void add_cross(Matrix a, const Side *left, const double *weight, const Side *right, const Pass *pass,
                      const double *ones, bool both_ways) {
    Lane scaled;
    FOR(i, left->design ? left->design->count : 1) {
        if (left->design) FOR(row, pass->rows) scaled[row] = weight[row] * left->design->at[i][pass->from + row];
        FOR(j, left == right ? i + 1 : right->design ? right->design->count : 1) {
            const double *z = right->design ? right->design->at[j] + pass->from : ones;
            double sum = dot(left->design ? scaled : weight, z, pass->rows);
            AT(a, left->offset + i, right->offset + j) += sum;
            if (both_ways && !(left == right && i == j)) AT(a, right->offset + j, left->offset + i) += sum;
        }
    }
}

static Sums sum_rows(const Data *data, const System *system, Matrix theta) {
    Call *call = data->call;
    size_t count = 0;
    FOR(k, system->blocks.count) count += length_of(data, system->blocks.at[k]);
    Sums at = {0.0, zeros(call, 1, count), zeros(call, count, theta.rows), zeros(call, count, count)};
    const Piece *mark = call->newest;
    const Side *terms = sides(data, system->terms.at, system->terms.count, system->blocks.at), alone = {0, NULL};
    Lane ones, product = {0.0};
    FOR(row, BLOCK) ones[row] = 1.0;
    for (Pass pass = start_pass(data, system, theta.at); next_block(&pass);) {
        Lane *weights = pass.out + 1, *slopes = weights + system->terms.count;
        at.value += dot(pass.out[0], ones, pass.rows);
        FOR(t, system->terms.count) {
            add_cross(at.equations, &alone, weights[t], &terms[t], &pass, ones, false);
            FOR(u, t + 1) {
                FOR(row, BLOCK) product[row] = weights[t][row] * weights[u][row];
                add_cross(at.meat, &terms[t], product, &terms[u], &pass, ones, true);
            }
        }
        FOR(k, system->slopes.count) {
            Slope slope = system->slopes.at[k];
            const Side *term = &terms[slope.term];
            const Side *index = system->minimises && slope.term == slope.index ? term : &pass.indices[slope.index];
            add_cross(at.derivative, term, slopes[k], index, &pass, ones, system->minimises);
        }
    }
    release(call, mark);
    at.equations = transpose(at.equations);
    return at;
}

