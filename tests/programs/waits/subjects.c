/* A thread for each kind of wait but locks. Its files go in the directory that it is given. */
#include "../common.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

enum {
    PIPE = 100,
    LISTENER,
    CONNECTED,
    UNIX_LISTENER,
    LOCKED,
    EPOLL,
    DATAGRAMS,
};

static pid_t children[2];
static char byte;

#define THREAD(name, call)                                                                         \
    static void *name(void *unused) {                                                              \
        return (call) ? unused : NULL;                                                             \
    }

THREAD(reads, read(PIPE, &byte, 1))
THREAD(accepts, accept(LISTENER, NULL, NULL))
THREAD(receives, recv(CONNECTED, &byte, 1, 0))
THREAD(accepts_unix, accept(UNIX_LISTENER, NULL, NULL))
THREAD(datagrams, recv(DATAGRAMS, &byte, 1, 0))
THREAD(locks, flock(LOCKED, LOCK_EX))
THREAD(opens, open("a \"fifo\"\n", O_RDONLY))
THREAD(polls, poll((struct pollfd[]){{PIPE, POLLIN}, {-1}, {CONNECTED, POLLIN}}, 3, -1))
THREAD(epolls, epoll_wait(EPOLL, &(struct epoll_event){0}, 1, -1))
THREAD(one_child, waitpid(children[1], NULL, 0))
THREAD(any_child, wait(NULL))
THREAD(child_by_id, waitid(P_PID, children[0], &(siginfo_t){0}, WEXITED))
THREAD(sleeps, sleep(3600))

static void *selects(void *unused) {
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(PIPE, &readable);
    FD_SET(LISTENER, &readable);
    select(LISTENER + 1, &readable, NULL, NULL, NULL);
    return unused;
}

static int check(int result) {
    if (result < 0)
        abort();
    return result;
}

static int bound_socket(int number, int type, struct sockaddr_in *address) {
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    check(dup2(socket(AF_INET, type, 0), number));
    check(bind(number, address, sizeof *address));
    check(getsockname(number, address, &(socklen_t){sizeof *address}));
    return ntohs(address->sin_port);
}

int main(int argument_count, char **arguments) {
    check(chdir(arguments[argument_count - 1]));
    for (int i = 0; i < 2; i++) {
        if ((children[i] = fork()) == 0)
            sleep_forever();
    }
    int ends[2];
    check(pipe(ends));
    dup2(ends[0], PIPE);
    struct sockaddr_in server;
    struct sockaddr_in other;
    int server_port = bound_socket(LISTENER, SOCK_STREAM, &server);
    int datagram_port = bound_socket(DATAGRAMS, SOCK_DGRAM, &other);
    int client_port = bound_socket(CONNECTED, SOCK_STREAM, &other);
    check(listen(LISTENER, 1));
    check(connect(CONNECTED, &server, sizeof server));
    check(accept(LISTENER, NULL, NULL));
    dup2(socket(AF_UNIX, SOCK_STREAM, 0), UNIX_LISTENER);
    check(bind(UNIX_LISTENER, &(struct sockaddr_un){AF_UNIX, "a socket"},
               sizeof(struct sockaddr_un)));
    check(listen(UNIX_LISTENER, 1));
    check(flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX));
    dup2(open("lock", O_RDWR), LOCKED);
    check(mkfifo("a \"fifo\"\n", 0600));
    dup2(epoll_create1(0), EPOLL);
#define START(name) start_thread_named(#name, name, NULL)
    START(reads), START(accepts), START(receives), START(accepts_unix), START(datagrams);
    START(locks), START(opens), START(polls), START(selects), START(epolls);
    START(one_child), START(any_child), START(child_by_id), START(sleeps);
    printf("ready\n%d %d %d\n", server_port, client_port, datagram_port);
    sleep_forever();
}
