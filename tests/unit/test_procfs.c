#include "support/scoped.h"
#include "targets/process/procfs.h"
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/resource.h>

enum {
    CROWD = 150,
    ROUNDS = 50,
};

struct scene {
    sem_t crowd_release;
    sem_t resident_started;
    sem_t resident_release;
    int resident_tid;
};

/* Each lets the next go, so that they leave one by one. */
static void *leave_in_turn(void *release) {
    sem_wait(release);
    sem_post(release);
    return NULL;
}

static void *reside(void *argument) {
    struct scene *scene = argument;
    scene->resident_tid = gettid();
    sem_post(&scene->resident_started);
    sem_wait(&scene->resident_release);
    return NULL;
}

/* The kernel lists threads from oldest to newest, so the resident comes after the crowd. */
static void list_while_a_crowd_leaves(int process) {
    struct scene scene;
    sem_init(&scene.crowd_release, 0, 0);
    sem_init(&scene.resident_started, 0, 0);
    sem_init(&scene.resident_release, 0, 0);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_t threads[CROWD + 1];
    for (int i = 0; i < CROWD; i++)
        assert_int_equal(pthread_create(&threads[i], &small, leave_in_turn, &scene.crowd_release),
                         0);
    assert_int_equal(pthread_create(&threads[CROWD], &small, reside, &scene), 0);
    sem_wait(&scene.resident_started);
    sem_post(&scene.crowd_release);
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    do {
        assert_true(procfs_list_threads(process, tids));
        assert_non_null(
            memmem(tids->data, tids->len * sizeof(int), &scene.resident_tid, sizeof(int)));
    } while (tids->len > 2);
    sem_post(&scene.resident_release);
    for (int i = 0; i <= CROWD; i++)
        pthread_join(threads[i], NULL);
}

TEST(a_listing_misses_no_thread_while_older_ones_exit) {
    SCOPED_DESCRIPTOR process = open("/proc/self", O_PATH | O_DIRECTORY);
    for (int round = 0; round < ROUNDS; round++)
        list_while_a_crowd_leaves(process);
}

TEST(a_listing_that_lacks_a_descriptor_says_so) {
    SCOPED_DESCRIPTOR process = procfs_open(getpid());
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    int failure = procfs_list_threads(process, tids) ? 0 : errno;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(failure, EMFILE);
}

TEST(a_thread_has_exited_once_it_has_begun_to) {
    struct task_stat stat;
    assert_true(
        procfs_parse_stat("7 (a) R (b) S 1 7 7 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 99 0", &stat));
    assert_string_equal(stat.name, "a) R (b");
    assert_int_equal(stat.state, THREAD_SLEEPING);
    assert_int_equal(stat.thread_count, 1);
    assert_int_equal(stat.start_ticks, 99);
    assert_true(
        procfs_parse_stat("7 (a) R 1 7 7 0 -1 4194308 1 0 0 0 0 0 0 0 20 0 1 0 99 0", &stat));
    assert_int_equal(stat.state, THREAD_EXITED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listing_misses_no_thread_while_older_ones_exit),
        cmocka_unit_test(a_listing_that_lacks_a_descriptor_says_so),
        cmocka_unit_test(a_thread_has_exited_once_it_has_begun_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
