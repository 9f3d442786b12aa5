/* Text, as people and programs write it, into an existing tensor. */
#pragma once

#include "view/view.h"

importer txt_import;
/* The same, but lines that spell another shape are refused. */
importer txt_import_part;
