#include "verbs_provider/preload/backend.h"
