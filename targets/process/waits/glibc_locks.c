#include "targets/process/waits/glibc_locks.h"

#include <linux/futex.h>

enum {
    MAX_TID = 1 << 22,

    MUTEX_CONTENDED = 2,
    MUTEX_TYPE = 3, /* The bits of a mutex's kind. */
    MUTEX_RECURSIVE = 1,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS = 32,
    MUTEX_HAS_CEILING = 64,
    MUTEX_SHARED = 128,
    MUTEX_ELISION = 256 | 512,
    MUTEX_CEILING_SHIFT = 19, /* In its futex word. */

    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITE_LOCKED = 2,
    RWLOCK_READER_SHIFT = 3,
    RWLOCK_FUTEX_USED = 2,
    RWLOCK_PHASE_FUTEX_OFFSET = 8,
    RWLOCK_WRITERS_FUTEX_OFFSET = 12,

    WORDS_TO_ROBUST_HEAD = 4, /* At most, from the tid in glibc's record of a thread. */
};

struct futex_call {
    uint64_t address;
    unsigned command;
    bool is_shared;
    uint32_t expected;
};

struct mutex {
    uint32_t word;
    uint32_t count;
    uint32_t owner;
    uint32_t users;
    uint32_t kind;
};

static bool read_numbers(struct reader *memory, struct data_format format, uint64_t address,
                         uint32_t *numbers, size_t count) {
    if (!memory->read(memory, address, numbers, count * sizeof *numbers))
        return false;
    for (size_t i = 0; i < count; i++)
        numbers[i] = number_decode((uint8_t *)&numbers[i], sizeof *numbers, format.big_endian);
    return true;
}

static size_t kind_offset(struct data_format format) {
    return format.word_size == 8 ? 16 : 12;
}

static bool read_mutex(struct reader *memory, struct data_format format, uint64_t address,
                       struct mutex *mutex) {
    uint32_t fields[5];
    if (address % 4 != 0 || !read_numbers(memory, format, address, fields, G_N_ELEMENTS(fields)))
        return false;
    bool is_wide = format.word_size == 8;
    *mutex = (struct mutex){fields[0], fields[1], fields[2], fields[is_wide ? 3 : 4],
                            fields[kind_offset(format) / 4]};
    uint32_t protocols = MUTEX_ROBUST | MUTEX_INHERITS | MUTEX_HAS_CEILING;
    bool counts = mutex->kind & protocols || (mutex->kind & MUTEX_TYPE) == MUTEX_RECURSIVE;
    return !(mutex->kind & ~(MUTEX_TYPE | protocols | MUTEX_SHARED | MUTEX_ELISION)) &&
           (counts || mutex->count == 0) && mutex->users < MAX_TID;
}

/* The owner is written after the lock is taken, and cleared before it is given up. The word would
 * not do: the kernel writes a waiter's id there before that waiter has woken. */
static struct lock lock_of_mutex(const struct mutex *mutex, uint64_t address) {
    struct lock lock = {WAIT_MUTEX, address, (int)mutex->owner, mutex->kind & MUTEX_SHARED};
    uint32_t in_word = mutex->word & FUTEX_TID_MASK;
    if (mutex->kind & MUTEX_ROBUST && mutex->owner == INT32_MAX) /* It is being recovered. */
        lock.holder = mutex->kind & MUTEX_INHERITS ? 0 : (int)in_word;
    else if (mutex->kind & (MUTEX_ROBUST | MUTEX_INHERITS) && mutex->owner != in_word)
        lock.holder = 0;
    return lock;
}

static bool find_mutex(struct reader *memory, struct data_format format,
                       const struct futex_call *call, struct lock *lock) {
    bool inherits = call->command == FUTEX_LOCK_PI || call->command == FUTEX_LOCK_PI2;
    bool is_robust = !inherits && call->expected & FUTEX_WAITERS;
    bool is_plain = call->expected % (1 << MUTEX_CEILING_SHIFT) == MUTEX_CONTENDED;
    struct mutex mutex;
    if (!(inherits || is_robust || is_plain) || !read_mutex(memory, format, call->address, &mutex))
        return false;
    bool is_of_kind = inherits ? mutex.kind & MUTEX_INHERITS
                      : is_robust
                          ? mutex.kind & MUTEX_ROBUST
                          : !(mutex.kind & (MUTEX_ROBUST | MUTEX_INHERITS)) && mutex.owner != 0 &&
                                mutex.owner < MAX_TID && mutex.users > 0 && mutex.word != 0;
    if (!is_of_kind || call->is_shared != !!(mutex.kind & (MUTEX_SHARED | MUTEX_ROBUST)))
        return false;
    *lock = lock_of_mutex(&mutex, call->address);
    return true;
}

static bool find_rwlock_at(struct reader *memory, struct data_format format, uint64_t address,
                           struct lock *lock) {
    enum {
        READERS,
        WRITERS,
        PHASE_FUTEX,
        WRITERS_FUTEX,
        PADDING,
        MORE_PADDING,
        FIELD_COUNT = 8,
    };
    uint32_t fields[FIELD_COUNT];
    if (!read_numbers(memory, format, address, fields, FIELD_COUNT) || fields[PADDING] ||
        fields[MORE_PADDING] || !(fields[READERS] & RWLOCK_WRITE_LOCKED) ||
        (fields[PHASE_FUTEX] & ~RWLOCK_FUTEX_USED) != (fields[READERS] & RWLOCK_WRITE_PHASE) ||
        (fields[WRITERS_FUTEX] & ~RWLOCK_FUTEX_USED) != 1)
        return false;
    uint32_t writer = fields[format.word_size == 8 ? 6 : 7];
    bool is_whole = fields[READERS] & RWLOCK_WRITE_PHASE
                        ? writer != 0 && writer < MAX_TID
                        : writer == 0 && fields[READERS] >> RWLOCK_READER_SHIFT;
    if (is_whole)
        *lock = (struct lock){WAIT_RWLOCK, address, (int)writer, lock->is_shared};
    return is_whole;
}

/* Readers wait on one word and writers on the next. The padding tells which this is. */
static bool find_rwlock(struct reader *memory, struct data_format format,
                        const struct futex_call *call, struct lock *lock) {
    return (call->expected | 1) == (RWLOCK_FUTEX_USED | 1) &&
           (find_rwlock_at(memory, format, call->address - RWLOCK_PHASE_FUTEX_OFFSET, lock) ||
            find_rwlock_at(memory, format, call->address - RWLOCK_WRITERS_FUTEX_OFFSET, lock));
}

/* A join waits on the tid in glibc's record of the thread, which the kernel clears at its exit. The
 * head of the thread's robust list comes next, and holds a constant. */
static bool find_join(struct reader *memory, struct data_format format,
                      const struct futex_call *call, struct lock *lock) {
    uint32_t tid;
    if (!call->is_shared || call->expected == 0 || call->expected >= MAX_TID ||
        !read_numbers(memory, format, call->address, &tid, 1) || tid != call->expected)
        return false;
    uint64_t link_to_futex = word_wrap(format, format.word_size == 8 ? -32 : -20);
    uint64_t word;
    for (size_t i = 1; i <= WORDS_TO_ROBUST_HEAD; i++) {
        if (reader_word(memory, call->address + i * format.word_size, format, &word) &&
            word == link_to_futex) {
            *lock = (struct lock){WAIT_THREAD, call->address, (int)tid};
            return true;
        }
    }
    return false;
}

struct lock lock_of_call(struct reader *memory, struct data_format format,
                         const struct system_call *call) {
    struct futex_call futex = {call->arguments[0], call->arguments[1] & FUTEX_CMD_MASK,
                               !(call->arguments[1] & FUTEX_PRIVATE_FLAG), call->arguments[2]};
    struct lock lock = {WAIT_FUTEX, futex.address, .is_shared = futex.is_shared};
    bool is_wait = futex.command == FUTEX_WAIT || futex.command == FUTEX_WAIT_BITSET;
    if (is_wait &&
        (find_join(memory, format, &futex, &lock) || find_rwlock(memory, format, &futex, &lock)))
        return lock;
    /* Only with a timeout does glibc wait for a mutex in this way. Rust always does. */
    bool is_foreign = futex.command == FUTEX_WAIT_BITSET && !call->arguments[3];
    if (is_wait ? !is_foreign : futex.command == FUTEX_LOCK_PI || futex.command == FUTEX_LOCK_PI2)
        find_mutex(memory, format, &futex, &lock);
    return lock;
}

bool lock_call_is_plain_sleep(const struct system_call *call) {
    unsigned command = call->arguments[1] & FUTEX_CMD_MASK;
    return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           (uint32_t)call->arguments[2] == 0 && !call->arguments[3];
}

struct lock lock_inheriting_at(struct reader *memory, struct data_format format, uint64_t pointer) {
    /* Of a robust mutex, glibc for ARM keeps only the address of its link in the robust list. */
    size_t link_offset = format.word_size == 8 ? 32 : 20;
    const uint64_t addresses[] = {pointer, pointer - kind_offset(format), pointer - link_offset};
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
        struct mutex mutex;
        if (read_mutex(memory, format, addresses[i], &mutex) && mutex.kind & MUTEX_INHERITS &&
            mutex.count > 0 && mutex.users > 0 && lock_of_mutex(&mutex, 0).holder)
            return lock_of_mutex(&mutex, addresses[i]);
    }
    return (struct lock){WAIT_FUTEX};
}
