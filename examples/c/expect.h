/* For calls that an example cannot go on without. */
#ifndef EXPECT_H
#define EXPECT_H

#include <oxpool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void expect_ok(oxpool_status_t status) {
    if (status == OXPOOL_OK) return;
    bool has_cause = status == OXPOOL_INVALID_ARGUMENT || status == OXPOOL_FAILED;
    fprintf(stderr, "oxpool: %s\n", has_cause ? oxpool_last_error() : oxpool_strerror(status));
    exit(1);
}

static inline void *expect_memory(void *memory) {
    if (!memory) expect_ok(OXPOOL_NO_MEMORY);
    return memory;
}

#endif
