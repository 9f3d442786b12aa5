/* exp() and log() with the same bits on any processor, unlike libm's. They are exact to an F32. */
#pragma once

double portable_exp(double x);
double portable_log(double x);
