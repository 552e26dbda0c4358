// A Windows test program that passes, crashes or hangs, as its argument says.
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    printf("on device %s\n", getenv("HIP_VISIBLE_DEVICES"));
    fflush(stdout);
    if (!strcmp(argv[1], "pass")) return strcmp(getenv("HIP_VISIBLE_DEVICES"), "1") != 0;
    if (!strcmp(argv[1], "crash")) *(volatile int *)0 = 1;
    if (!strcmp(argv[1], "hang")) _spawnl(_P_NOWAIT, argv[0], "test", "linger", NULL);
    if (!strcmp(argv[1], "linger")) {
        // While this lives, no other program can take the name.
        CreateMutexA(NULL, FALSE, "Global\\lingering");
        puts("lingering");
        fflush(stdout);
    }
    if (!strcmp(argv[1], "alone")) return OpenMutexA(SYNCHRONIZE, FALSE, "Global\\lingering") != NULL;
    Sleep(600000);
    return 0;
}
