/* Libraries that few runs need are loaded on demand: linking them would double the cost of all. */
#pragma once

#include <dlfcn.h>

/* The function of this name, with the type that its header gives it, or NULL. */
#define LOAD(library, function)                                                                    \
	((__typeof__(&(function)))((library) ? dlsym(library, #function) : NULL))
