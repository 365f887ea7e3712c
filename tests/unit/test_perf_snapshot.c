#include "targets/process/perf/perf_snapshot.h"
#include "unit.h"

#include <sys/procfs.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_OPEN_FILES = 32
};

TEST(snapshots_leave_descriptors_for_the_walks) {
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_OPEN_FILES, MAX_OPEN_FILES}), 0);
    const struct arch *arch = arch_for_prstatus(sizeof(elf_gregset_t));
    g_autoptr(GPtrArray) snapshots =
        g_ptr_array_new_with_free_func((GDestroyNotify)perf_snapshot_destroy);
    for (struct perf_snapshot *next; (next = perf_snapshot_create(arch, getpid(), gettid()));)
        g_ptr_array_add(snapshots, next);
    assert_true(snapshots->len > 0);
    int pair[2];
    assert_int_equal(pipe(pair), 0);
    close(pair[0]);
    close(pair[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snapshots_leave_descriptors_for_the_walks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
