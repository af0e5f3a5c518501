/* Checksums every regular file under a directory, on an elastic, bounded pool.
 *
 * The walk is faster than the reading, so the queue fills, the pool grows to its maximum, and
 * then the walk waits for room. Memory stays bounded however large the tree is. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "expect.h"

static uint32_t crc_table[256];
static uint64_t total_files, total_bytes, total_checksum, unreadable;

static void add(uint64_t *total, uint64_t amount) {
    __atomic_add_fetch(total, amount, __ATOMIC_RELAXED);
}

static void fill_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
        crc_table[byte] = crc;
    }
}

static void report_unreadable(const char *path, int error) {
    char text[128];
    fprintf(stderr, "checksum: %s: %s\n", path, strerror_r(error, text, sizeof text));
    add(&unreadable, 1);
}

static void checksum_file(void *path) {
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0) {
        report_unreadable(path, errno);
        return;
    }
    unsigned char block[1 << 16];
    uint32_t crc = UINT32_MAX;
    uint64_t bytes = 0;
    ssize_t length;
    while ((length = read(file, block, sizeof block)) > 0) {
        for (ssize_t i = 0; i < length; i++) crc = crc_table[(crc ^ block[i]) & 0xff] ^ (crc >> 8);
        bytes += (uint64_t)length;
    }
    if (length < 0) {
        report_unreadable(path, errno);
    } else {
        add(&total_files, 1);
        add(&total_bytes, bytes);
        add(&total_checksum, crc ^ UINT32_MAX);
    }
    close(file);
}

/* The pool calls this exactly once for each task that it accepted. */
static void free_path(void *path, oxpool_status_t outcome) {
    (void)outcome;
    free(path);
}

static bool is_skipped(const char *name) {
    static const char *const patterns[] = {".git",  "target",      "build",
                                           ".venv", "__pycache__", "*_cache"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        if (fnmatch(patterns[i], name, 0) == 0) return true;
    }
    return false;
}

static void submit_files(oxpool_t *pool, char *root) {
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk) {
        report_unreadable(root, errno);
        return;
    }
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool is_root = entry->fts_level == FTS_ROOTLEVEL;
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
            report_unreadable(entry->fts_path, entry->fts_errno);
        } else if (is_root && entry->fts_info != FTS_D && entry->fts_info != FTS_DP) {
            report_unreadable(root, ENOTDIR);
        } else if (entry->fts_info == FTS_F) {
            expect_ok(oxpool_execute(pool, checksum_file, expect_memory(strdup(entry->fts_path)),
                                     free_path));
        } else if (entry->fts_info == FTS_D && !is_root && is_skipped(entry->fts_name)) {
            fts_set(walk, entry, FTS_SKIP);
        }
    }
    fts_close(walk);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: checksum DIRECTORY\n");
        return 2;
    }
    fill_crc_table();

    oxpool_t *pool;
    size_t cpus = oxpool_cpu_count();
    oxpool_config_t *config = oxpool_config_new(cpus, 4 * cpus, 16);
    expect_ok(oxpool_config_set_rejection(config, OXPOOL_POLICY_BLOCK));
    expect_ok(oxpool_create(config, &pool));
    oxpool_config_free(config);

    submit_files(pool, argv[1]);
    expect_ok(oxpool_wait_idle(pool, OXPOOL_FOREVER));
    oxpool_stats_t stats;
    expect_ok(oxpool_stats(pool, sizeof stats, &stats));
    oxpool_destroy(pool);
    if (unreadable > 0) return 1;

    printf("files: %" PRIu64 "\nbytes: %" PRIu64 "\nchecksum: %016" PRIx64 "\n", total_files,
           total_bytes, total_checksum);
    printf("pool: core %zu, max %zu, queue capacity %zu, largest %zu workers\n", stats.core_workers,
           stats.max_workers, stats.queue_capacity, stats.largest_workers);
    printf("tasks: %" PRIu64 " accepted, %" PRIu64 " completed, %" PRIu64 " failed, %" PRIu64
           " rejected\n",
           stats.accepted, stats.completed, stats.failed, stats.rejected);
    return 0;
}
