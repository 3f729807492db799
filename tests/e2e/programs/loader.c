/* Loads a library at run time, and has it use the device. It does not link libibverbs itself.
 * usage: loader plain|deep LIBRARY [plain|deep LIBRARY]... */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* A deeply bound library must go on calling its own. */
int which_copy(void) {
    return 1;
}

int main(int count, char** words) {
    for (int i = 1; i + 1 < count; i += 2) {
        const int is_deep = strcmp(words[i], "deep") == 0;
        void* library = dlopen(words[i + 1], RTLD_LAZY | (is_deep ? RTLD_DEEPBIND : 0));
        const char* error = dlerror();
        if (error) {
            fprintf(stderr, "%s\n", error);
            return 1;
        }
        int (*use_device)(void) = NULL;
        *(void**)&use_device = dlsym(library, "use_device");
        printf("copy %d\n", use_device());
    }
    return 0;
}
