/* Text, as people and programs write it, into an existing tensor. */
#pragma once

#include "view/view.h"

MUST_CHECK bool txt_import(struct import *import);
