/* The review holds the model as it was before the edits against what it is after them. */
#pragma once

enum moment { BEFORE, AFTER, MOMENTS };
