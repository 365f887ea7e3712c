/* The guard's advice for threads that a test cannot bring about on demand, such as one that waits
 * for a processor in the middle of a write. They are played by files in the shape of /proc's. */
#include "targets/process/capture/transfer_guard.h"
#include "unit.h"

#include <fcntl.h>
#include <glib/gstdio.h>

struct scene {
    char *root;
    char *task;
    struct probe probe;
    struct transfer_guard guard;
    struct guard_wait wait;
    unsigned run_us;
    unsigned sleeps;
    unsigned writes;
    unsigned written_bytes;
};

static const char *const file_names[] = {"status", "schedstat", "io"};

static int scene_create(void **state) {
    struct scene *scene = g_new0(struct scene, 1);
    scene->root = g_dir_make_tmp(NULL, NULL);
    scene->task = g_build_filename(scene->root, "task", "1", NULL);
    probe_init(&scene->probe, open(scene->root, O_RDONLY | O_CLOEXEC), 1);
    /* It has computed for a second, and has blocked twice. */
    scene->probe.stat.user_ticks = 100;
    scene->run_us = 1000000;
    scene->sleeps = 2;
    *state = scene;
    return g_mkdir_with_parents(scene->task, S_IRWXU);
}

static int scene_destroy(void **state) {
    g_autofree struct scene *scene = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(file_names); i++) {
        g_autofree char *path = g_build_filename(scene->task, file_names[i], NULL);
        g_remove(path);
    }
    g_autofree char *tasks = g_path_get_dirname(scene->task);
    int failure = g_remove(scene->task) || g_remove(tasks) || g_remove(scene->root);
    close(scene->probe.process);
    g_free(scene->task);
    g_free(scene->root);
    return failure;
}

/* The thread is never on a processor when it is looked at. */
static void write_files(const struct scene *scene) {
    char *texts[] = {
        g_strdup_printf("\nvoluntary_ctxt_switches:\t%u\n", scene->sleeps),
        g_strdup_printf("%u000 0 %u\n", scene->run_us, scene->sleeps),
        g_strdup_printf("\nwchar: %u\nsyscw: %u\n", scene->written_bytes, scene->writes)};
    for (size_t i = 0; i < G_N_ELEMENTS(file_names); i++) {
        g_autofree char *path = g_build_filename(scene->task, file_names[i], NULL);
        assert_true(g_file_set_contents_full(path, texts[i], -1, 0, S_IRWXU, NULL));
        g_free(texts[i]);
    }
}

/* `waited_ms` stands for the time since the request began. */
static enum guard_advice advice_after(struct scene *scene, int64_t waited_ms) {
    write_files(scene);
    if (scene->wait.start)
        scene->wait.start = g_get_monotonic_time() - waited_ms * 1000;
    return transfer_guard_advise(&scene->guard, &scene->probe, &scene->wait);
}

static void see_blocked_in_transfer(struct scene *scene) {
    scene->probe.stop_effect = STOP_CUTS_TRANSFER;
    transfer_guard_note(&scene->guard, &scene->probe);
}

TEST(a_thread_is_stopped_only_once_it_has_run_without_blocking) {
    struct scene *scene = *state;
    assert_int_equal(advice_after(scene, 0), GUARD_LOOK_AGAIN);
    assert_int_equal(advice_after(scene, 500), GUARD_LOOK_AGAIN);
    scene->run_us += 300;
    scene->sleeps++;
    assert_int_equal(advice_after(scene, 500), GUARD_LOOK_AGAIN);
    scene->run_us += 300;
    assert_int_equal(advice_after(scene, 500), GUARD_STOP);
    assert_false(transfer_guard_prefers_no_stop(&scene->guard));
}

TEST(the_advice_to_stop_lapses_when_the_thread_blocks) {
    struct scene *scene = *state;
    advice_after(scene, 0);
    scene->run_us += 300;
    assert_int_equal(advice_after(scene, 1), GUARD_STOP);
    assert_true(transfer_guard_confirm(&scene->guard, &scene->probe, &scene->wait));
    scene->sleeps++;
    write_files(scene);
    assert_false(transfer_guard_confirm(&scene->guard, &scene->probe, &scene->wait));
}

TEST(our_own_stop_does_not_make_the_next_request_wait) {
    struct scene *scene = *state;
    advice_after(scene, 0);
    scene->run_us += 300;
    transfer_guard_note_stop(&scene->guard);
    scene->sleeps++;
    scene->wait = (struct guard_wait){0};
    assert_int_equal(advice_after(scene, 0), GUARD_STOP);
}

TEST(a_thread_that_stays_in_the_kernel_is_waited_for) {
    struct scene *scene = *state;
    scene->probe.stat.kernel_ticks = 1;
    advice_after(scene, 0);
    scene->probe.stat.kernel_ticks += 2;
    scene->run_us += 18000;
    assert_int_equal(advice_after(scene, 100), GUARD_LOOK_AGAIN);
    assert_true(transfer_guard_prefers_no_stop(&scene->guard));
    scene->probe.stat.user_ticks++;
    assert_int_equal(advice_after(scene, 110), GUARD_STOP);
}

TEST(the_end_of_one_large_write_does_not_clear_the_next) {
    struct scene *scene = *state;
    scene->writes = 1;
    scene->written_bytes = 1 << 20;
    advice_after(scene, 0);
    scene->writes++;
    scene->run_us += 5000;
    assert_int_equal(advice_after(scene, 5), GUARD_LOOK_AGAIN);
    assert_true(transfer_guard_prefers_no_stop(&scene->guard));
}

TEST(a_past_writer_that_works_in_the_kernel_is_not_waited_for_to_the_end) {
    struct scene *scene = *state;
    see_blocked_in_transfer(scene);
    advice_after(scene, 0);
    scene->run_us += 30000;
    assert_int_equal(advice_after(scene, 30), GUARD_LOOK_AGAIN);
    scene->run_us += 30000;
    assert_int_equal(advice_after(scene, 60), GUARD_STOP);
}

TEST(a_thread_that_never_gets_out_of_its_transfer_is_left_alone) {
    struct scene *scene = *state;
    see_blocked_in_transfer(scene);
    assert_int_equal(advice_after(scene, 0), GUARD_LOOK_AGAIN);
    scene->sleeps += 1000;
    scene->run_us += 500000;
    assert_int_equal(advice_after(scene, 1000), GUARD_LOOK_AGAIN);
    scene->sleeps += 1000;
    assert_int_equal(advice_after(scene, 2000), GUARD_LEAVE);
}

TEST(a_thread_that_only_blocks_too_briefly_to_be_read_is_stopped_in_the_end) {
    struct scene *scene = *state;
    advice_after(scene, 0);
    scene->sleeps += 1000;
    assert_int_equal(advice_after(scene, 10), GUARD_LOOK_AGAIN);
    assert_int_equal(advice_after(scene, 250), GUARD_STOP);
}

TEST(a_thread_that_may_be_sending_is_left_alone_unless_it_is_seen_in_other_waits) {
    struct scene *scene = *state;
    g_autofree char *files = g_build_filename(scene->task, "fd", NULL);
    g_autofree char *link = g_build_filename(files, "3", NULL);
    assert_int_equal(g_mkdir(files, S_IRWXU) || symlink("socket:[1]", link), 0);
    scene->sleeps += 1000;
    advice_after(scene, 0);
    assert_int_equal(g_remove(link) || g_remove(files), 0);
    assert_int_equal(advice_after(scene, 250), GUARD_LOOK_AGAIN);
    assert_int_equal(advice_after(scene, 2000), GUARD_LEAVE);
    transfer_guard_note(&scene->guard, &scene->probe);
    assert_int_equal(advice_after(scene, 250), GUARD_STOP);
}

#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, scene_create, scene_destroy)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_thread_is_stopped_only_once_it_has_run_without_blocking),
        SCENE_TEST(the_advice_to_stop_lapses_when_the_thread_blocks),
        SCENE_TEST(our_own_stop_does_not_make_the_next_request_wait),
        SCENE_TEST(a_thread_that_stays_in_the_kernel_is_waited_for),
        SCENE_TEST(the_end_of_one_large_write_does_not_clear_the_next),
        SCENE_TEST(a_past_writer_that_works_in_the_kernel_is_not_waited_for_to_the_end),
        SCENE_TEST(a_thread_that_never_gets_out_of_its_transfer_is_left_alone),
        SCENE_TEST(a_thread_that_only_blocks_too_briefly_to_be_read_is_stopped_in_the_end),
        SCENE_TEST(a_thread_that_may_be_sending_is_left_alone_unless_it_is_seen_in_other_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
