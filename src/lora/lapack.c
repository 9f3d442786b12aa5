/* Fortran stores a matrix column by column, so its lower triangle is the upper one here. */
#include "lora/lapack.h"

#include <dlfcn.h>

#define LIBRARY "liblapack.so.3"
/* The work space of a larger matrix could not be counted in an int. */
enum { ORDER_MAX = 30000 };

/* The length of each text follows the other arguments. */
static void (*dpotrf)(const char *triangle, const int *order, double *matrix, const int *stride,
                      int *status, size_t);
static void (*dtrtri)(const char *triangle, const char *diagonal, const int *order, double *matrix,
                      const int *stride, int *status, size_t, size_t);
static void (*dsyevd)(const char *job, const char *triangle, const int *order, double *matrix,
                      const int *stride, double *values, double *work, const int *work_count,
                      int *indices, const int *index_count, int *status, size_t, size_t);

bool lapack_load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (library && (dpotrf = dlsym(library, "dpotrf_")) && (dtrtri = dlsym(library, "dtrtri_")) &&
        (dsyevd = dlsym(library, "dsyevd_")))
        return true;
    return FAIL(ENOENT, "--rank needs LAPACK (%s); on Debian and Ubuntu, install liblapack3",
                dlerror());
}

static bool find_order(const struct doubles *matrix, int *order)
{
    assert(matrix->rows == matrix->columns);
    *order = (int)matrix->rows;
    return matrix->rows <= ORDER_MAX ||
           FAIL(EINVAL, "a rank of over %d cannot be factorised", ORDER_MAX);
}

static bool check_status(const char *routine, int status)
{
    return !status || FAIL(EDOM, "LAPACK's %s failed with status %d", routine, status);
}

bool lapack_cholesky(struct doubles *matrix)
{
    int order, status;
    if (!find_order(matrix, &order))
        return false;
    dpotrf("L", &order, matrix->values, &order, &status, 1);
    for (size_t i = 0; i < matrix->rows; i++)
        memset(doubles_row(matrix, i), 0, i * sizeof(double));
    return check_status("dpotrf", status);
}

bool lapack_invert_triangle(struct doubles *upper)
{
    int order, status;
    if (!find_order(upper, &order))
        return false;
    dtrtri("L", "N", &order, upper->values, &order, &status, 1, 1);
    return check_status("dtrtri", status);
}

bool lapack_eigenvectors(struct doubles *matrix, double *values)
{
    int order, status;
    if (!find_order(matrix, &order))
        return false;
    int work_count = 1 + 6 * order + 2 * order * order, index_count = 3 + 5 * order;
    AUTO_FREE double *work = mem_zeroed((size_t)work_count, sizeof *work);
    AUTO_FREE int *indices = mem_zeroed((size_t)index_count, sizeof *indices);
    if (!work || !indices)
        return false;
    dsyevd("V", "L", &order, matrix->values, &order, values, work, &work_count, indices,
           &index_count, &status, 1, 1);
    return check_status("dsyevd", status);
}
