/* Libraries that few runs need are loaded on demand: if they were linked, all would pay. */
#pragma once

#include <dlfcn.h>

/* The function of this name, with the type that its header gives it. library must be open. */
#define LOAD(library, function) ((__typeof__(&(function)))dlsym(library, #function))
