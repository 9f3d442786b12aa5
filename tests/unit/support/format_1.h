/* A stage as stfs 0.1.0 left it, which the next mount writes afresh. */
#pragma once

#define FORMAT_1_PATCH "staged by the first release"

/* For MODEL_FILE: a.bin starts with FORMAT_1_PATCH, and b is b2. All of it is synced. */
void write_format_1_stage(void);
