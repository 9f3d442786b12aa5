/* Four lanes are what every processor has. */
#define FITTER plain_fitter
#define WIDTH 4
#define TARGET

#include "tensor/fit_lanes.h"
