/* The daemon's own memory. */
#pragma once

/* A shortage must not page out the code that answers it. */
void own_memory_lock(void);
/* Returns the free parts of the heap to the kernel. */
void own_memory_trim(void);
