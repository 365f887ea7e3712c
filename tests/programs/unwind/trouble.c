/* Blocks in a stack that is hard to walk: trouble SCENE. Every scene runs main -> outer -> middle,
 * and ends in park. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Keeps each call a real call, to the very function named. */
#ifdef __clang__
#define KEEP __attribute__((noinline, disable_tail_calls))
#else
#define KEEP __attribute__((noipa))
#endif
#define THEN(call) ((call) + sink)
#ifndef WAIT
#define WAIT pause()
#endif

typedef int callback(void);
static volatile int sink;
static const char *scene;

static int is(const char *name) {
    return strcmp(scene, name) == 0;
}

KEEP static int park(void) {
    puts("ready");
    fflush(stdout);
    while (!sink)
        WAIT;
    return sink;
}

KEEP static int inner(void) {
    return THEN(park());
}

/* Leaves a run of return addresses behind it, each of which fits the next. */
KEEP static int litter(int depth) { /* NOLINT(misc-no-recursion) */
    static int (*volatile again)(int) = litter;
    if (depth == 0)
        return sink;
    return depth % 3 ? THEN(litter(depth - 1)) : THEN(again(depth - 1));
}

KEEP static int with_dead_space(void) {
    volatile char untouched[3000];
    untouched[0] = 1;
    return inner() + untouched[0];
}

/* Overwrites its own return address, and the saved frame pointer or register below it. */
KEEP static int smash(uintptr_t value) {
    volatile uintptr_t *slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    slot[0] = value;
    slot[-1] = value;
    return THEN(inner());
}

/* No path from its call leads to a return, so only its start tells where the damage is. */
KEEP static int smash_and_abort(uintptr_t value) {
    ((volatile uintptr_t *)__builtin_frame_address(0))[1] = value;
    sink = inner();
    abort();
}

/* Leaves the saved frame pointer whole. */
KEEP static int return_to_zero(void) {
    ((volatile uintptr_t *)__builtin_frame_address(0))[1] = 0;
    return sink;
}

/* Fills its buffer, and on up to the end of its return address. */
KEEP static int overflow(void) {
    char buffer[32];
    static void *(*volatile fill)(void *, int, size_t) = memset;
    fill(buffer, 'A', (char *)__builtin_frame_address(0) + 2 * sizeof(void *) - buffer);
    return sink;
}

static void on_signal(int number) {
    sink = inner() + number;
}

static void on_signal_with_information(int number, siginfo_t *information, void *context) {
    (void)information;
    (void)context;
    sink = raise(SIGUSR1) + number;
}

KEEP static int call_through(callback *function) {
    return THEN(function());
}

static void *thread_main(void *unused) {
    sink = inner();
    return unused;
}

/* Its frame can be found only by its frame pointer. */
KEEP static int wait_with_array(int count) {
    struct epoll_event events[count];
    int poller = epoll_create1(0);
    puts("ready");
    fflush(stdout);
    printf("%d\n", epoll_wait(poller, events, count, 3600000));
    return fflush(stdout);
}

#ifdef WITH_ASSEMBLY
extern void *stale_address;
int without_cfi(callback *);
int wrong_cfi_on_data(callback *);
int wrong_cfi_on_zero(callback *);
int wrong_cfi_on_function(callback *);
int wrong_cfi_on_stale_address(callback *);
int opaque(callback *);

KEEP static int note_return_address(void) {
    stale_address = __builtin_return_address(0);
    return sink;
}

/* Generated code with a frame of the given size, and no frame pointer. */
static void generate(uint8_t *code, uint8_t size) {
    const uint8_t bytes[] = {0x48, 0x83, 0xec, size, 0xff, 0xd7, 0x48, 0x83, 0xc4, size, 0xc3};
    memcpy(code, bytes, sizeof bytes);
}

KEEP static int wait_for_line(void) {
    char line[8];
    puts("ready");
    fflush(stdout);
    return THEN(fgets(line, sizeof line, stdin) != NULL);
}

/* The second frame is larger, and holds the first one's return address where that had it. */
KEEP static int run_generated_code(void) {
    union {
        uint8_t *bytes;
        int (*run)(callback *);
    } code = {
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    generate(code.bytes, 8);
    code.run(wait_for_line);
    generate(code.bytes, 104);
    return THEN(code.run(wait_for_line));
}
#endif

KEEP static int middle(void) {
#ifdef WITH_ASSEMBLY
    static int (*volatile pointer)(callback *) = opaque;
    note_return_address();
    litter(60);
    if (is("without_cfi"))
        return THEN(without_cfi(inner));
    if (is("wrong_cfi_on_data"))
        return THEN(wrong_cfi_on_data(inner));
    if (is("wrong_cfi_on_zero"))
        return THEN(wrong_cfi_on_zero(inner));
    if (is("wrong_cfi_on_function"))
        return THEN(wrong_cfi_on_function(inner));
    if (is("wrong_cfi_on_stale_address"))
        return THEN(wrong_cfi_on_stale_address(inner));
    if (is("opaque") && litter(60) == 0)
        return THEN(opaque(inner));
    if (is("opaque_by_pointer"))
        return THEN(pointer(inner));
    if (is("generated"))
        return THEN(run_generated_code());
#endif
    static char data[64];
    pthread_t thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(
        SIGUSR2,
        &(struct sigaction){.sa_sigaction = on_signal_with_information, .sa_flags = SA_SIGINFO},
        NULL);
    if (is("signals"))
        return THEN(raise(SIGUSR2));
    if (is("null_call") || is("wild_call"))
        return THEN(call_through(is("null_call") ? NULL : (callback *)(void *)data));
    if (is("decoys") && litter(60) == 0)
        return THEN(with_dead_space());
    if (is("thread"))
        return THEN(pthread_create(&thread, NULL, thread_main, NULL) || pthread_join(thread, NULL));
    if (is("array"))
        return THEN(wait_with_array(sink + 8));
    if (is("smash_and_abort"))
        return THEN(smash_and_abort(UINTPTR_MAX / 255 * 'A'));
    if (is("zero_return"))
        return THEN(return_to_zero());
    if (is("overflow"))
        return THEN(overflow());
    return THEN(smash(is("smash_with_zero")       ? 0
                      : is("smash_with_function") ? (uintptr_t)call_through
                                                  : UINTPTR_MAX / 255 * 'A'));
}

KEEP static int outer(void) {
    return THEN(middle());
}

int main(int argument_count, char **arguments) {
    scene = arguments[argument_count - 1];
    return THEN(outer());
}
