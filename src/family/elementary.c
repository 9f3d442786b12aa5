#include "family/elementary.h"

#include <math.h>

enum { TERMS = 14 };

double portable_exp(double x)
{
    if (!(fabs(x) < 700))
        return isnan(x) ? NAN : x > 0 ? INFINITY : 0;
    double twos = round(x / M_LN2), rest = x - twos * M_LN2, sum = 1;
    for (int n = TERMS; n; n--)
        sum = 1 + sum * rest / n;
    return ldexp(sum, (int)twos);
}

double portable_log(double x)
{
    if (!(x > 0 && x < INFINITY))
        return x == 0 ? -INFINITY : x > 0 ? INFINITY : NAN;
    int twos;
    double rest = frexp(x, &twos), sum = 0;
    if (rest < M_SQRT1_2) {
        rest *= 2;
        twos--;
    }
    double ratio = (rest - 1) / (rest + 1);
    for (int n = TERMS; n--;)
        sum = 1.0 / (2 * n + 1) + sum * ratio * ratio;
    return 2 * ratio * sum + twos * M_LN2;
}
