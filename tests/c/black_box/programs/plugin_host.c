/* Unloads a plugin while a worker of its pool lives, and waits for that worker to retire. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static int thread_count(void) {
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(threads));) count += entry->d_name[0] != '.';
    closedir(threads);
    return count;
}

int main(int argc, char **argv) {
    void *plugin = dlopen(argv[argc - 1], RTLD_NOW);
    int (*use_pool)(void);
    if (!plugin) return 1;
    *(void **)&use_pool = dlsym(plugin, "use_pool");
    if (!use_pool() || dlclose(plugin) != 0) return 2;
    while (thread_count() > 1) usleep(1000);
    puts("survived");
    return 0;
}
