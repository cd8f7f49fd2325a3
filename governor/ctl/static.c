/* Only in memgovctl-static, where the linker sends dlopen() and dlerror() here. */
#include <stddef.h>

void *__wrap_dlopen(const char *name, int flags);
const char *__wrap_dlerror(void);

/* An image's libraries may be built for another C library, so none is ever loaded. */
void *__wrap_dlopen(const char *name, int flags)
{
	return NULL;
}

const char *__wrap_dlerror(void)
{
	return "this memgovctl is linked statically, and loads no library";
}
