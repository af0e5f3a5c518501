#include <oxpool.h>

bool other_archive_catches_a_panic(void);

int main(void) { return !(oxpool_cpu_count() > 0 && other_archive_catches_a_panic()); }
